"""A batch's models. The embedded one is slow to load and large, so a worker's sessions share it."""

from msgspec.structs import replace

from jumar.bootstrap.models import model_choice, model_settings
from jumar.bootstrap.trust import load_settings
from jumar.config.settings import Settings
from jumar.config.state_directory import state_dir
from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.core.protocols.model import Model
from jumar.core.types.progress import Emit
from jumar.models.endpoint import find_endpoint
from jumar.models.loader import open_model
from jumar.models.providers import known_providers
from jumar.options.config import SessionConfig
from jumar.util.files import existing_dir


def settings_of(options: SessionConfig) -> Settings:
    root = existing_dir(options.workspace, "The workspace")
    return load_settings(options, root, state_dir(options.variables), lambda _: None).settings()


def own_settings(options: SessionConfig) -> Settings:
    """The user's settings, without any project's."""
    sources = ["user"] if options.setting_sources is None or "user" in options.setting_sources else []
    return settings_of(replace(options, workspace="/", trust=False, setting_sources=sources))


def embedded_model(options: SessionConfig, settings: Settings) -> str | None:
    """The embedded model's name, if a session with these options would use it."""
    if options.model is not None and not isinstance(options.model, str):
        return None
    name = model_choice(options, settings)[0]
    return name if name.startswith("local/") else None


def require_key(options: SessionConfig, settings: Settings) -> None:
    """Fail now if the provider's key is missing, not after copying each of thousands of workspaces."""
    prefix = model_choice(options, settings)[0].partition("/")[0]
    if prefix != "local":
        find_endpoint(known_providers(settings.models)[prefix], {**options.variables, **settings.env})


class SharedModels:
    """Keeps embedded models loaded from one session to the next."""

    def __init__(self) -> None:
        self._open: dict[str, Model] = {}

    async def with_shared_model(
        self, options: SessionConfig, settings: Settings, emit: Emit
    ) -> SessionConfig:
        """Return the options with the loaded model in place of its name, if it is embedded."""

        async def confirm(question: Question) -> Answer:
            return await options.approver(question) if options.approver else NO_ANSWER

        if (name := embedded_model(options, settings)) is None:
            return options
        if name not in self._open:
            self._open[name] = await open_model(
                name,
                environ={**options.variables, **settings.env},
                cache=state_dir(options.variables) / "models",
                emit=emit,
                confirm=confirm,
                settings=model_settings(options, settings),
            )
        return replace(options, model=self._open[name])

    async def aclose(self) -> None:
        while self._open:
            await self._open.popitem()[1].aclose()
