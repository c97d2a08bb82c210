"""Merges all layers into the settings that apply."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from jumar.config import keys
from jumar.config.json_file import Warn
from jumar.config.mcp_policy import ServerEntry, ServerPolicy, server_policy, servers
from jumar.config.model_keys import model_settings
from jumar.config.scopes import first_value, gather, without_lifted_restrictions
from jumar.config.settings_files import SettingsLayer
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.types.rules import Behaviour, RuleEntry
from jumar.util.text import printable

if TYPE_CHECKING:
    from jumar.config.hooks import HookHandler

_SNAPSHOT_QUOTA_MIB = 2048
_RULE_LISTS: tuple[tuple[str, Behaviour, str], ...] = (
    (keys.DENY, "deny", "{}"),
    (keys.DENY_DOMAINS, "deny", "WebFetch(domain:{})"),
    (keys.ASK, "ask", "{}"),
    (keys.ALLOW, "allow", "{}"),
    (keys.ALLOW_DOMAINS, "allow", "WebFetch(domain:{})"),
)


class SandboxSettings(Struct, frozen=True):
    """The settings under `sandbox`."""

    backend: str | None = None
    required: bool = False
    auto_allow: bool = False
    allow_unconfined: bool = True
    excluded_commands: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    """This and the next three hold absolute paths or globs."""
    deny_write: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()
    deny_read: tuple[str, ...] = ()
    host_ports: tuple[int, ...] = ()
    published_ports: tuple[int, ...] = ()
    max_processes: int | None = None
    max_memory_mib: int | None = None
    e2b_template: str | None = None


class CheckSettings(Struct, frozen=True):
    """The check's settings, each of which is also an option. None means not set."""

    auto_check: bool | None = None
    allow_known_failures: bool | None = None
    allow_test_changes: bool | None = None
    target: tuple[str, ...] = ()


class Settings(Struct, frozen=True):
    """The merged settings of all scopes."""

    rules: tuple[RuleEntry, ...] = ()
    mode: str | None = None
    bypass_disabled: bool = False
    managed_rules_only: bool = False
    directories: tuple[Path, ...] = ()
    """Real paths of directories that exist."""
    env: Mapping[str, str] = {}
    model: str | None = None
    model_source: str = ""
    models: ModelSettings = ModelSettings()
    sandbox: SandboxSettings = SandboxSettings()
    check: CheckSettings = CheckSettings()
    memory: bool = True
    compaction: bool = True
    instruction_excludes: tuple[str, ...] = ()
    """Globs, as written."""
    store: str | None = None
    snapshot_quota_mib: int = _SNAPSHOT_QUOTA_MIB
    hooks: "tuple[HookHandler, ...]" = ()
    skill_shell: bool = True
    mcp_servers: list[ServerEntry] = []
    """Highest scope first, so the first of each name wins."""
    mcp_policy: ServerPolicy = ServerPolicy()


def merge(given: Sequence[SettingsLayer], warn: Warn) -> Settings:
    """Merge layers, which are given highest priority first."""
    layers = [without_lifted_restrictions(layer, given, warn) for layer in given]
    rules = (
        RuleEntry(behaviour, form.format(text), layer.source, layer.anchor)
        for key, behaviour, form in _RULE_LISTS
        for layer in layers
        for text in layer.values.get(key, ())
    )
    policy = server_policy(layers)
    return Settings(
        rules=tuple(dict.fromkeys(rules)),
        mode=first_value(layers, keys.MODE),
        bypass_disabled=first_value(layers, keys.NO_BYPASS) is not None,
        managed_rules_only=any(
            layer.scope == "managed" and layer.values.get("allowManagedPermissionRulesOnly")
            for layer in layers
        ),
        directories=tuple(dict.fromkeys(_directories(layers, warn))),
        env={name: text for layer in layers[::-1] for name, text in layer.values.get("env", {}).items()},
        model=first_value(layers, "model"),
        model_source=next((layer.source for layer in layers if "model" in layer.values), ""),
        models=model_settings([layer.values for layer in layers]),
        check=CheckSettings(
            auto_check=first_value(layers, keys.AUTO_CHECK),
            allow_known_failures=first_value(layers, keys.ALLOW_KNOWN_FAILURES),
            allow_test_changes=first_value(layers, keys.ALLOW_TEST_CHANGES),
            target=tuple(first_value(layers, keys.TARGET) or ()),
        ),
        memory=first_value(layers, keys.AUTO_MEMORY) is not False,
        compaction=first_value(layers, keys.AUTO_COMPACT) is not False,
        instruction_excludes=gather(layers, keys.EXCLUDES),
        store=first_value(layers, keys.STORE),
        snapshot_quota_mib=first_value(layers, keys.QUOTA) or _SNAPSHOT_QUOTA_MIB,
        mcp_servers=list(servers(layers, policy, warn)),
        mcp_policy=policy,
        hooks=_hooks(layers, warn),
        skill_shell=not first_value(layers, keys.NO_SKILL_SHELL),
        sandbox=SandboxSettings(
            backend=_backend(layers),
            required=bool(first_value(layers, keys.REQUIRED)),
            auto_allow=bool(first_value(layers, keys.AUTO_ALLOW)),
            allow_unconfined=first_value(layers, keys.UNCONFINED) is not False,
            excluded_commands=gather(layers, keys.EXCLUDED),
            allow_write=gather(layers, keys.ALLOW_WRITE),
            deny_write=gather(layers, keys.DENY_WRITE),
            allow_read=gather(layers, keys.ALLOW_READ),
            deny_read=gather(layers, keys.DENY_READ),
            host_ports=gather(layers, keys.HOST_PORTS),
            published_ports=gather(layers, keys.PUBLISHED_PORTS),
            max_processes=first_value(layers, keys.PROCESSES),
            max_memory_mib=first_value(layers, keys.MEMORY),
            e2b_template=first_value(layers, keys.TEMPLATE),
        ),
    )


def _hooks(layers: Sequence[SettingsLayer], warn: Warn) -> "tuple[HookHandler, ...]":
    if not any(layer.values.get(keys.HOOKS) for layer in layers):
        return ()
    from jumar.config.hooks import read_hooks

    return read_hooks(layers, warn)


def _backend(layers: Sequence[SettingsLayer]) -> str | None:
    enabled = False
    for layer in layers:
        if backend := layer.values.get(keys.BACKEND):
            return "auto" if enabled and backend == "none" else str(backend)
        enabled = enabled or keys.ENABLED in layer.values
    return None


def _directories(layers: Sequence[SettingsLayer], warn: Warn) -> Iterator[Path]:
    for layer in layers:
        for path in layer.values.get(keys.DIRECTORIES, ()):
            if os.path.isdir(path):
                yield Path(os.path.realpath(path))
            else:
                warn(f"{layer.source}: {printable(path)} in {keys.DIRECTORIES} is ignored: not a directory.")
