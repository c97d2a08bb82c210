"""Starts a chat: resumes a session, or helps a first-time user to choose a model, and offers a check."""

import json
from functools import partial

from msgspec.structs import replace

from jumar.bootstrap.models import model_choice
from jumar.bootstrap.trust import load_settings
from jumar.config.settings import Settings
from jumar.config.state_directory import make_private, state_dir
from jumar.frontends.terminal.chat_controller import ChatController
from jumar.frontends.terminal.check_selection import offer_check, show_check
from jumar.models.catalogue.names import DEFAULT_LOCAL_MODEL
from jumar.models.providers import known_providers
from jumar.options.config import SessionConfig
from jumar.util.errors import JumarError, UsageError
from jumar.util.files import existing_dir, write_atomic

_MODEL_SOURCES = (
    ("An API key", "Anthropic, OpenAI, Gemini and others; the most capable"),
    ("Ollama", "a model that you already run"),
    ("The embedded model", "free and offline after one download; small and slow"),
)


async def start_chat(chat: ChatController, *, prompted: bool) -> None:
    """Open the session. If the user has already `prompted`, ask no optional questions."""
    if chat.base_options.resume is not None or chat.base_options.continue_latest:
        await chat.resume(offer=not prompted)
    elif _needs_model(chat.controls.options):
        await _choose_model(chat)
    else:
        await chat.controls.open()
    info = chat.controls.current_info
    if chat.should_exit or info is None:
        return
    if info.check:
        show_check(chat)
    elif info.auto_check is None and not prompted:  # the user has not yet decided for this project
        await offer_check(chat, expected=False)


def _needs_model(options: SessionConfig) -> bool:
    if options.model is not None:
        return False
    settings = _settings(options)
    return not settings.model and model_choice(options, settings)[0] == DEFAULT_LOCAL_MODEL


async def _choose_model(chat: ChatController) -> None:
    chat.view.print("jumar works with any model. No API key was found.")
    setups = (_with_a_key, _with_ollama, partial(_use_model, model=DEFAULT_LOCAL_MODEL))
    while True:
        index = await chat.view.choose("Which model will you use?", _MODEL_SOURCES, expected=False)
        if index is None:
            chat.should_exit = True
            return
        try:
            if await setups[index](chat):
                return
        except JumarError as error:
            chat.view.print(str(error), "red")


async def _with_a_key(chat: ChatController) -> bool:
    known = known_providers(_settings(chat.base_options).models)
    providers = [provider for provider in known.values() if provider.default_model]
    index = await chat.view.choose("Which provider?", [(one.name, one.key_variable) for one in providers])
    if index is None:
        return False
    variable = providers[index].key_variable
    key = (await chat.view.secret(f"Paste your {variable}")).strip()
    if not key:
        return False
    environ = {**chat.base_options.variables, variable: key}
    await chat.reconfigure(environ=environ)
    chat.base_options = replace(chat.base_options, environ=environ)
    chat.view.print(f"The key is not saved. To keep it, export {variable} in your shell's profile.", "dim")
    return True


async def _with_ollama(chat: ChatController) -> bool:
    from jumar.models.catalogue.listing import list_models

    environ, settings = chat.base_options.variables, _settings(chat.base_options)
    cache = state_dir(environ) / "models"
    environ = {**environ, **settings.env}
    listing, *_ = await list_models(environ, settings.models, cache, only="ollama", in_use="")
    if not listing.models:
        raise UsageError(f"{listing.note} `ollama pull NAME` fetches a model.")
    index = await chat.view.choose("Which of Ollama's models?", [(one.name, "") for one in listing.models])
    return index is not None and await _use_model(chat, listing.models[index].name)


async def _use_model(chat: ChatController, model: str) -> bool:
    await chat.reconfigure(model=model)
    chat.base_options = replace(chat.base_options, model=model)
    file = make_private(state_dir(chat.base_options.variables)) / "settings.json"
    if file.exists():
        chat.view.print(f'To use it from now on, add "model": {json.dumps(model)} to {file}.', "dim")
    elif await chat.view.choose("Use it from now on?", [("Yes", ""), ("Only now", "")], expected=False) == 0:
        write_atomic(file, json.dumps({"model": model}, indent=2).encode() + b"\n")
        chat.view.print(f"Saved in {file}.", "dim")
    return True


def _settings(options: SessionConfig) -> Settings:
    root = existing_dir(options.workspace, "The workspace")
    return load_settings(options, root, state_dir(options.variables), lambda _: None).settings()
