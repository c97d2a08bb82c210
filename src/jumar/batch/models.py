"""The embedded model takes long to load and much memory, so sessions share one."""

from msgspec.structs import replace

from jumar.bootstrap.models import model_choice, model_settings
from jumar.bootstrap.sandbox_config import existing_folder
from jumar.bootstrap.trust import find_settings
from jumar.config.home import state_folder
from jumar.config.settings import Settings
from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Model
from jumar.core.types.progress import Emit
from jumar.models.endpoint import find_endpoint
from jumar.models.providers import known_providers
from jumar.models.select import open_model
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import NOBODY


def settings_of(options: SessionConfig) -> Settings:
    root = existing_folder(options.workspace, "The workspace")
    return find_settings(options, root, state_folder(options.variables), lambda _: None).settings()


def own_settings(options: SessionConfig) -> Settings:
    """The user's, apart from those of any project."""
    sources = ["user"] if options.setting_sources is None or "user" in options.setting_sources else []
    return settings_of(replace(options, workspace="/", trust=False, setting_sources=sources))


def embedded_model(options: SessionConfig, settings: Settings) -> str | None:
    """Its name, if that is what a session would choose."""
    if options.model is not None and not isinstance(options.model, str):
        return None
    name = model_choice(options, settings)[0]
    return name if name.startswith("local/") else None


def require_key(options: SessionConfig, settings: Settings) -> None:
    """Once, and not after copying each of thousands of workspaces."""
    if (prefix := model_choice(options, settings)[0].partition("/")[0]) != "local":
        find_endpoint(known_providers(settings.models)[prefix], {**options.variables, **settings.env})


class SharedModels:
    def __init__(self) -> None:
        self._open: dict[str, Model] = {}

    async def given_to(self, options: SessionConfig, settings: Settings, show: Emit) -> SessionConfig:
        async def confirm(question: Question) -> Answer:
            return await options.approver(question) if options.approver else Answer(False, NOBODY)

        if (name := embedded_model(options, settings)) is None:
            return options
        if name not in self._open:
            self._open[name] = await open_model(
                name,
                environ={**options.variables, **settings.env},
                cache=state_folder(options.variables) / "models",
                show=show,
                confirm=confirm,
                settings=model_settings(options, settings),
            )
        return replace(options, model=self._open[name])

    async def aclose(self) -> None:
        while self._open:
            await self._open.popitem()[1].aclose()
