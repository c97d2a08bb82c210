"""The hooks in force, read from the settings' `hooks` and checked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from jumar.config import keys
from jumar.config.json_file import Warn, is_comment
from jumar.config.layers import Layer
from jumar.config.mcp_settings import covers_url
from jumar.config.scopes import first, gathered
from jumar.config.trust import describe_action
from jumar.core.types.hooks import MATCHED_FIELD, TOOL_EVENTS, Callback, Hook
from jumar.util.errors import UsageError
from jumar.util.text import printable, shorten

_NAMES = re.compile(r"[\w\s|,-]+")
_SHAPE = '[{"matcher": "Edit", "hooks": [{"type": "command", "command": "..."}]}]'


class HookAction(Struct, frozen=True, rename="camel"):
    """One entry of a group's `hooks`."""

    type: str = "command"
    command: str = ""
    args: tuple[str, ...] | None = None
    shell: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    allowed_env_vars: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    only_if: str = field(default="", name="if")
    once: bool = False
    background: bool = field(default=False, name="async")
    status_message: str = ""
    on_failure: Literal["continue", "block"] = "continue"


class HookHandler(Struct, frozen=True, eq=False):
    event: str
    matcher: re.Pattern[str]
    action: HookAction
    source: str
    label: str
    """For people, so without secrets."""
    obstacle: str = ""
    """Why it cannot be run, if it cannot."""
    callback: Callback | None = None
    of_project: bool = False


def read_hooks(layers: Sequence[Layer], warn: Warn) -> tuple[HookHandler, ...]:
    managed = [layer for layer in layers if layer.scope == "managed"]
    if first(managed, keys.NO_HOOKS):
        return ()
    only_managed = first(managed, keys.MANAGED_HOOKS_ONLY)
    found: list[HookHandler] = []
    skipped: list[str] = []
    for layer in layers:
        if layer.scope != "managed" and (only_managed or first(layers, keys.NO_HOOKS)):
            if only_managed and layer.values.get(keys.HOOKS):
                warn(f"{layer.source}: its hooks are ignored, since only managed hooks may run.")
            continue
        for event, groups in layer.values.get(keys.HOOKS, {}).items():
            if event in MATCHED_FIELD:
                found += _handlers(event, groups or [], layer, layers)
            elif groups and not is_comment(event):
                skipped.append(f"{shorten(printable(event), 60)} in {layer.source} (jumar has no such event)")
    skipped += [
        f"{one.event} in {one.source} ({one.obstacle}{_blocks(one.action)})" for one in found if one.obstacle
    ]
    if skipped:
        warn(f"These hooks do not run: {'; '.join(dict.fromkeys(skipped))}.")
    return tuple(one for one in found if not one.obstacle or one.action.on_failure == "block")


def from_callbacks(given: Mapping[str, Sequence[Hook]], warn: Warn) -> Iterator[HookHandler]:
    if unknown := [str(event) for event in given if event not in MATCHED_FIELD]:
        warn(f"These hooks do not run: {', '.join(unknown)} (the events are {', '.join(MATCHED_FIELD)}).")
    for event, hooks in given.items():
        where = f"Options.hooks[{event!r}]"
        if not isinstance(hooks, Sequence) or not all(
            isinstance(hook, Hook) and callable(hook.callback) for hook in hooks
        ):
            raise UsageError(f"{where} must be a list of Hook(callback).")
        for hook in hooks if event in MATCHED_FIELD else ():
            action = _action({"type": "python", "timeout": hook.timeout, "onFailure": hook.on_failure}, where)
            label = getattr(hook.callback, "__name__", "callback")
            yield HookHandler(
                event, _matcher(hook.matcher, where), action, where, label, callback=hook.callback
            )


def _handlers(event: str, groups: Any, layer: Layer, layers: Sequence[Layer]) -> Iterator[HookHandler]:
    where = f"{layer.source}: hooks.{event}"
    if not isinstance(groups, list) or not all(
        isinstance(group, dict) and isinstance(group.get("hooks"), list) for group in groups
    ):
        raise UsageError(f"{where} must look like {_SHAPE}.")
    for group in groups:
        matcher = _matcher(group.get("matcher") if MATCHED_FIELD[event] else None, where)
        for entry in group["hooks"]:
            action = _action(entry, where)
            if action.type == "command" and not action.command.strip():
                raise UsageError(f'{where}: a hook of type command needs a "command".')
            if "\0" in "".join([action.command, *(action.args or ())]):
                raise UsageError(f"{where}: a command cannot hold a NUL character.")
            if action.type == "http" and not re.match(r"https?://", action.url):
                raise UsageError(f'{where}: a hook of type http needs a "url" that starts with http(s)://.')
            if first(layers, keys.HOOK_VARIABLES) is not None:
                names = set(action.allowed_env_vars) & set(gathered(layers, keys.HOOK_VARIABLES))
                action = msgspec.structs.replace(action, allowed_env_vars=tuple(sorted(names)))
            label = shorten(printable(" ".join(describe_action(entry).split())), 80)
            obstacle = _obstacle(event, action, layers)
            yield HookHandler(
                event, matcher, action, layer.source, label, obstacle, of_project=layer.of_project
            )


def _action(entry: Any, where: str) -> HookAction:
    if isinstance(entry, dict):
        entry = {key: value for key, value in entry.items() if value is not None}
    try:
        return msgspec.convert(entry, HookAction, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: a hook is malformed. {printable(str(error))}.") from None


def _obstacle(event: str, action: HookAction, layers: Sequence[Layer]) -> str:
    if action.type not in ("command", "http"):
        return f"jumar has no hooks of type {shorten(printable(action.type), 40)}"
    if action.shell not in ("", "sh", "bash"):
        return f"jumar has no shell {shorten(printable(action.shell), 40)}"
    if action.only_if and event not in TOOL_EVENTS:
        return '"if" is only for tool events'
    limited = action.type == "http" and first(layers, keys.HOOK_URLS) is not None
    if limited and not any(covers_url(pattern, action.url) for pattern in gathered(layers, keys.HOOK_URLS)):
        return f"{keys.HOOK_URLS} does not list its address"
    return ""


def _blocks(action: HookAction) -> str:
    return ", so by its onFailure it blocks" if action.on_failure == "block" else ""


def _matcher(text: Any, where: str) -> re.Pattern[str]:
    """To be searched for. Plain names match exactly, and anything else is a regular expression."""
    if not isinstance(text, str | None):
        raise UsageError(f'{where}: a matcher must be a string, such as "Edit|Write".')
    text = (text or "").strip()
    if _NAMES.fullmatch(text):
        return re.compile(rf"\A({'|'.join(re.escape(name.strip()) for name in re.split('[|,]', text))})\Z")
    try:
        return re.compile("" if text == "*" else text)
    except re.error as error:
        raise UsageError(f"{where}: the matcher {text!r} is not a regular expression: {error}.") from None
