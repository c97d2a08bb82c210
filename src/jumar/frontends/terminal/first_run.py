"""With no model named and no key set: the choices, and the way from each to a working session."""

import json
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jumar.bootstrap.models import model_choice
from jumar.bootstrap.sandbox_config import existing_folder
from jumar.bootstrap.trust import find_settings
from jumar.config.home import make_private, state_folder
from jumar.config.settings import Settings
from jumar.models.catalogue.names import EMBEDDED
from jumar.models.providers import known_providers
from jumar.options.config import SessionConfig
from jumar.util.errors import JumarError, UsageError
from jumar.util.files import write_whole

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat

_WAYS = (
    ("An API key", "Anthropic, OpenAI, Gemini and others; the most able"),
    ("Ollama", "a model that you already run"),
    ("The embedded model", "free and offline after one download; small and slow"),
)


def is_needed(options: SessionConfig) -> bool:
    if options.model is not None:
        return False
    settings = _settings(options)
    return not settings.model and model_choice(options, settings)[0] == EMBEDDED


async def guide(chat: "Chat") -> None:
    chat.view.say("jumar works with any model, and has found no API key.")
    while (way := await chat.view.choose("Which model will you use?", _WAYS, expected=False)) is not None:
        try:
            if await (_with_a_key, _with_ollama, _with_the_embedded_model)[way](chat):
                return
        except JumarError as error:
            chat.view.say(str(error), "red")
    chat.over = True


async def _with_a_key(chat: "Chat") -> bool:
    providers = [one for one in known_providers(_settings(chat.given).models).values() if one.default_model]
    index = await chat.view.choose("Whose key?", [(one.name, one.key_variable) for one in providers])
    if index is None:
        return False
    variable = providers[index].key_variable
    if not (key := (await chat.view.secret(f"Paste your {variable}")).strip()):
        return False
    environ = {**chat.given.variables, variable: key}
    await chat.reconfigure(environ=environ)
    chat.given = replace(chat.given, environ=environ)
    chat.view.say(f"The key is not saved. To keep it, export {variable} in your shell's profile.", "dim")
    return True


async def _with_ollama(chat: "Chat") -> bool:
    from jumar.models.catalogue.listing import list_models

    environ, settings = chat.given.variables, _settings(chat.given)
    cache = state_folder(environ) / "models"
    listing, *_ = await list_models(
        {**environ, **settings.env}, settings.models, cache, only="ollama", in_use=""
    )
    if not listing.models:
        raise UsageError(f"{listing.note} `ollama pull NAME` fetches a model.")
    index = await chat.view.choose("Which of Ollama's models?", [(one.name, "") for one in listing.models])
    return index is not None and await _use(chat, listing.models[index].name)


async def _with_the_embedded_model(chat: "Chat") -> bool:
    return await _use(chat, EMBEDDED)


async def _use(chat: "Chat", model: str) -> bool:
    await chat.reconfigure(model=model)
    chat.given = replace(chat.given, model=model)
    file = make_private(state_folder(chat.given.variables)) / "settings.json"
    if file.exists():
        chat.view.say(f'To use it from now on, add "model": {json.dumps(model)} to {file}.', "dim")
    elif await chat.view.choose("Use it from now on?", [("Yes", ""), ("Only now", "")], expected=False) == 0:
        write_whole(file, json.dumps({"model": model}, indent=2).encode() + b"\n")
        chat.view.say(f"Saved in {file}.", "dim")
    return True


def _settings(options: SessionConfig) -> Settings:
    root = existing_folder(options.workspace, "The workspace")
    return find_settings(options, root, state_folder(options.variables), lambda _: None).settings()
