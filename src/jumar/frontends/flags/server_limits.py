"""The flags of whoever started the server. A request may narrow them, and never widen them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jumar.bootstrap.sandbox_config import existing_folder
from jumar.bootstrap.trust import find_places, find_settings, resolve_trust
from jumar.config.home import state_folder, user_home
from jumar.config.layers import enclosing_repositories
from jumar.config.trusted_scripts import trust_scripts
from jumar.core.log import EventLog
from jumar.core.protocols.approval import Question
from jumar.frontends.flags.parser import parse, refuse_needless
from jumar.frontends.flags.to_config import options_from
from jumar.frontends.shared.console import Console
from jumar.options.config import PRIVILEGED, SessionConfig
from jumar.permissions.approvals import Approvals
from jumar.permissions.modes import resolve_mode
from jumar.session.controls import Controls
from jumar.session.session import Session
from jumar.util.errors import UsageError

_NARROWEST_FIRST = ("plan", "dontAsk", "default", "acceptEdits", "sandboxed", "bypassPermissions")


class ServerLimits(Struct, frozen=True):
    options: SessionConfig
    yes: bool = False
    opened: list[Path] = []
    """The folders that this process's agents may have written."""

    async def options_for(self, root: Path) -> SessionConfig:
        """`--trust` speaks for a folder as it is when first named, and not for what agents make of it."""
        options = self.options
        top = [*enclosing_repositories(root, user_home(options.variables).resolve()), root][0]
        if options.trust and not any(top.is_relative_to(p) or p.is_relative_to(top) for p in self.opened):
            from jumar.batch.commands import NullJournal

            state, quiet = state_folder(options.variables), EventLog(NullJournal())
            found, places = find_settings(options, root, state, quiet.show), find_places(options, root, state)
            await resolve_trust(options, found, places, Approvals(None, quiet), quiet.show)
            trust_scripts(state, root)
        added = (Path(folder).expanduser().resolve() for folder in options.add_dirs)
        self.opened.extend({root, *added}.difference(self.opened))
        return replace(options, trust=False)

    def agrees_to(self, question: Question) -> bool:
        """`--yes` covers a download, and the operator's own check."""
        own_check = question.kind == "check" and question.subject == self.options.check
        return self.yes and (own_check or question.kind == "download")

    def modes(self, starting: str) -> Sequence[str]:
        """Those that a request may choose, widest first, for a session that starts in this one."""
        # An approved plan leads to the usual mode, and a mode from the settings is only where to begin.
        limits = starting != "plan" and (self.options.permission_mode or starting == "bypassPermissions")
        return _NARROWEST_FIRST[_NARROWEST_FIRST.index(starting if limits else "sandboxed") :: -1]

    async def take_up(self, options: SessionConfig) -> tuple[Session, str | None]:
        """A stored session with the operator's rights in place of its own, and the mode that it had."""
        controls = Controls(session := Session(replace(options, permission_mode=None)))
        try:
            await controls.branch()
            mode = controls.options.permission_mode
            rights: dict[str, Any] = {name: getattr(self.options, name) for name in (*PRIVILEGED, "settings")}
            await controls.configure(**rights)
        except BaseException:
            await session.aclose()
            raise
        return session, mode


def read_server_limits(argv: list[str], command: str, about: str) -> ServerLimits:
    if {"-h", "--help"} & set(argv):
        print(f"jumar {command} [FLAGS]\n\n{about}\nIt takes jumar's usual flags, which follow.\n")
    refuse_needless(arguments := parse(argv), command)
    if arguments.print or arguments.command or arguments.prompt:
        what = "--print" if arguments.print else "prompt"
        raise UsageError(f"{command} takes no {what}, since its client names the work. Leave it out.")
    options = options_from(arguments, Console(sys.stderr))
    if options.permission_mode:
        resolve_mode(options.permission_mode, lambda _: None)
    for folder in options.add_dirs:
        existing_folder(folder, "--add-dir")
    return ServerLimits(options, arguments.yes)
