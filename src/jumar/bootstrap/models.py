"""The session's models: the main one, and those that helpers and the planner name."""

import asyncio
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from jumar.config.settings import Settings
from jumar.core.log import EventLog
from jumar.core.protocols.model import Model
from jumar.core.protocols.model_settings import ModelSettings
from jumar.models.catalogue.names import choose_from_settings, choose_model
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import Approvals


def model_settings(options: SessionConfig, settings: Settings) -> ModelSettings:
    flags = {
        "effort": options.effort,
        "thinking": options.thinking,
        "thinking_tokens": options.max_thinking_tokens,
        "budgeted": options.max_budget_usd is not None,
        "fallback": tuple(filter(None, map(str.strip, (options.fallback_model or "").split(",")))) or None,
    }
    return replace(settings.models, **{name: value for name, value in flags.items() if value is not None})


def model_choice(options: SessionConfig, settings: Settings) -> tuple[str, str]:
    """The model's name, and why it is that one."""
    environ, known = {**options.variables, **settings.env}, model_settings(options, settings)
    if isinstance(options.model, str) or not settings.model:
        return choose_model(options.model if isinstance(options.model, str) else None, environ, known)
    return choose_from_settings(settings.model, settings.model_source, environ, known)


async def load_transport() -> None:
    """An import that can fill a wait for another process."""
    import_module("jumar.models.select")


class Models:
    main: Model

    def __init__(
        self,
        options: SessionConfig,
        settings: Settings,
        cache: Path,
        approvals: Approvals,
        log: EventLog,
        stack: AsyncExitStack,
    ) -> None:
        self._environ = {**options.variables, **settings.env}
        self._settings = model_settings(options, settings)
        self._cache, self._approvals, self._log, self._stack = cache, approvals, log, stack
        self._open: dict[str, Model] = {}
        self._opening = asyncio.Lock()

    async def switch(self, wanted: str | Model) -> None:
        """The first call sets the main model."""
        if isinstance(wanted, str) and not hasattr(self, "main"):
            wanted = await self._opened(wanted)
        self.main = await self.get(wanted)

    async def get(self, wanted: str | Model | None) -> Model:
        if not isinstance(wanted, str):
            return wanted or self.main
        current = self.main.info.name
        name = choose_model(wanted, self._environ, self._settings, current=current)[0]
        return self.main if name == current else await self._opened(name)

    async def _opened(self, name: str) -> Model:
        from jumar.models.select import open_model

        async with self._opening:
            if name not in self._open:
                self._open[name] = model = await open_model(
                    name,
                    environ=self._environ,
                    cache=self._cache,
                    show=self._log.show,
                    confirm=self._approvals.ask,
                    settings=self._settings,
                )
                self._stack.push_async_callback(model.aclose)
        return self._open[name]
