"""What the editor offers for a session: modes, models and commands."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acp import schema

from jumar.bootstrap.models import model_choice, model_settings
from jumar.bootstrap.trust import find_places, find_settings
from jumar.config.home import state_folder
from jumar.config.settings import Settings
from jumar.context.skills import Skills
from jumar.core.types.progress import Progress
from jumar.frontends.flags.server_limits import ServerLimits
from jumar.models.catalogue.listing import list_models
from jumar.options.config import SessionConfig
from jumar.permissions.modes import resolve_mode
from jumar.session.controls import SkillLookup
from jumar.util.errors import UsageError

_LISTING_SECONDS = 3
_MODES = {
    "bypassPermissions": ("Never ask", "Everything runs unasked. The sandbox still holds."),
    "sandboxed": ("Sandboxed", "Edits in the folder and commands in the sandbox run unasked."),
    "acceptEdits": ("Accept edits", "Edits in the folder run unasked. Commands ask."),
    "default": ("Ask", "Edits and commands ask."),
    "dontAsk": ("Rules only", "Whatever no rule allows is denied."),
    "plan": ("Plan", "Nothing changes until you approve a plan."),
}


class Menu:
    """Read without opening the session, which may ask about trust before the editor knows its id."""

    def __init__(self, operator: ServerLimits, options: SessionConfig, root: Path) -> None:
        self._operator, self._options = operator, options
        self._state = state_folder(options.variables)
        self._settings = find_settings(options, root, self._state, _unheard).settings()
        self.skills: SkillLookup = Skills(find_places(options, root, self._state), _unheard)
        self.mode = self.starting_mode(self._settings)
        self.modes = operator.modes(self.mode)
        self.model = model_choice(options, self._settings)[0]
        self.models = [self.model]

    def starting_mode(self, settings: Settings) -> str:
        return resolve_mode(self._operator.options.permission_mode or settings.mode or "sandboxed", _unheard)

    async def find_models(self) -> None:
        """A slow provider costs only its place in the list."""
        environ = {**self._options.variables, **self._settings.env}
        known = model_settings(self._options, self._settings)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_SECONDS):
                found = await list_models(
                    environ, known, self._state / "models", only=None, in_use=self.model
                )
            self.models += [offer.name for listing in found for offer in listing.models]

    def require(self, what: str, value: object) -> str:
        offered = {"mode": self.modes, "model": self._all_models}.get(what)
        if offered is None:
            raise UsageError(f"There is no option named {what!r}. Choose mode or model.")
        if not isinstance(value, str) or value not in offered:
            flag = "--permission-mode" if what == "mode" else "--model"
            raise UsageError(
                f"The {what} {value!r} is not on offer. Choose one of {', '.join(offered)}, "
                f"or start jumar acp with {flag}."
            )
        return value

    def state(self) -> dict[str, Any]:
        """The fields that every response to opening a session has."""
        modes = [
            schema.SessionMode(id=id, name=_MODES[id][0], description=_MODES[id][1]) for id in self.modes
        ]
        return {
            "modes": schema.SessionModeState(current_mode_id=self.mode, available_modes=modes),
            "config_options": self.config_options(),
        }

    def config_options(self) -> list[Any]:
        return [
            _select("mode", self.mode, [(id, *_MODES[id]) for id in self.modes]),
            _select("model", self.model, [(name, name, None) for name in self._all_models]),
        ]

    def commands(self) -> schema.AvailableCommandsUpdate:
        commands = [
            schema.AvailableCommand(
                name=skill.name,
                description=skill.description,
                input=schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=skill.argument_hint))
                if skill.argument_hint
                else None,
            )
            for skill in self.skills.all
            if skill.user_invocable
        ]
        return schema.AvailableCommandsUpdate(
            session_update="available_commands_update", available_commands=commands
        )

    @property
    def _all_models(self) -> list[str]:
        return list(dict.fromkeys([*self.models, self.model]))


def _select(
    what: str, current: str, offered: Sequence[tuple[str, str, str | None]]
) -> schema.SessionConfigOptionSelect:
    options = [schema.SessionConfigSelectOption(value=v, name=n, description=d) for v, n, d in offered]
    return schema.SessionConfigOptionSelect(
        type="select", id=what, name=what.capitalize(), category=what, current_value=current, options=options
    )


def _unheard(_: Progress) -> None:
    """The session says the same when it opens."""
