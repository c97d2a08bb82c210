"""The settings keys that jumar supports, by dotted name, and validation of a file against them."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from jumar.config.json_file import Warn, is_comment, source_error
from jumar.config.model_keys import (
    EFFORT,
    FALLBACK,
    MODELS,
    PROVIDERS,
    THINKING,
    checked_models,
    checked_providers,
)
from jumar.config.unsupported_keys import UNSUPPORTED
from jumar.config.value_types import (
    COUNT,
    FLAG,
    OBJECT,
    OBJECTS,
    PORTS,
    TEXT,
    TEXTS,
    checked,
    is_text,
    one_of,
)
from jumar.core.protocols.model_settings import EFFORT_LEVELS
from jumar.util.text import printable, shorten

MODE, BACKEND, ENABLED = "permissions.defaultMode", "sandbox.backend", "sandbox.enabled"
NO_BYPASS, DIRECTORIES = "permissions.disableBypassPermissionsMode", "permissions.additionalDirectories"
REQUIRED, AUTO_ALLOW = "sandbox.failIfUnavailable", "sandbox.autoAllowBashIfSandboxed"
UNCONFINED, EXCLUDED = "sandbox.allowUnsandboxedCommands", "sandbox.excludedCommands"
ALLOW_READ, ALLOW_WRITE = "sandbox.filesystem.allowRead", "sandbox.filesystem.allowWrite"
DENY_READ, DENY_WRITE = "sandbox.filesystem.denyRead", "sandbox.filesystem.denyWrite"
ALLOW_DOMAINS, DENY_DOMAINS = "sandbox.network.allowedDomains", "sandbox.network.deniedDomains"
HOST_PORTS, PUBLISHED_PORTS = "sandbox.network.hostPorts", "sandbox.network.publishedPorts"
PROCESSES, MEMORY = "sandbox.limits.processes", "sandbox.limits.memoryMiB"
ALLOW, ASK, DENY = "permissions.allow", "permissions.ask", "permissions.deny"
TEMPLATE = "sandbox.e2bTemplate"
AUTO_MEMORY, AUTO_COMPACT, EXCLUDES = "autoMemoryEnabled", "autoCompactEnabled", "claudeMdExcludes"
STORE, QUOTA = "sessionStore", "snapshotQuotaMib"
MCP_SERVERS, ALL_SERVERS = "mcpServers", "enableAllProjectMcpServers"
ENABLED_SERVERS, DISABLED_SERVERS = "enabledMcpjsonServers", "disabledMcpjsonServers"
ALLOWED_SERVERS, DENIED_SERVERS = "allowedMcpServers", "deniedMcpServers"
MANAGED_SERVERS_ONLY = "allowManagedMcpServersOnly"
HOOKS, NO_HOOKS, MANAGED_HOOKS_ONLY = "hooks", "disableAllHooks", "allowManagedHooksOnly"
HOOK_URLS, HOOK_VARIABLES = "allowedHttpHookUrls", "httpHookAllowedEnvVars"
NO_SKILL_SHELL = "disableSkillShellExecution"
AUTO_CHECK, TARGET = "autoCheck", "target"
ALLOW_KNOWN_FAILURES, ALLOW_TEST_CHANGES = "allowKnownFailures", "allowTestChanges"
CHECK_SWITCHES = (AUTO_CHECK, ALLOW_KNOWN_FAILURES, ALLOW_TEST_CHANGES)

DENIALS = (DENY, ASK, DENY_READ, DENY_WRITE, DENY_DOMAINS, DISABLED_SERVERS)
STRICT_VALUES = {
    NO_BYPASS: "disable",
    ENABLED: True,
    REQUIRED: True,
    AUTO_ALLOW: False,
    UNCONFINED: False,
    NO_SKILL_SHELL: True,
}
# Each of these, set in managed settings, voids the same lists from every other scope.
MANAGED_ONLY = {
    "allowManagedPermissionRulesOnly": (ALLOW, ALLOW_DOMAINS),
    "sandbox.allowManagedExcludedCommandsOnly": (EXCLUDED,),
    "sandbox.filesystem.allowManagedReadPathsOnly": (ALLOW_READ,),
    "sandbox.network.allowManagedDomainsOnly": (ALLOW_DOMAINS,),
}

# In a project, a key that is added here waits for trust unless `scopes.narrows` says otherwise.
KEYS = {
    "env": OBJECT,
    "model": TEXT,
    MODE: one_of(
        "sandboxed", "default", "manual", "acceptEdits", "plan", "dontAsk", "auto", "bypassPermissions"
    ),
    NO_BYPASS: one_of("disable"),
    BACKEND: one_of("auto", "bubblewrap", "landlock", "seatbelt", "e2b", "none"),
    TEMPLATE: TEXT,
    **dict.fromkeys([*DENIALS, ALLOW, DIRECTORIES, EXCLUDED, ALLOW_READ, ALLOW_WRITE, ALLOW_DOMAINS], TEXTS),
    **dict.fromkeys([ENABLED, REQUIRED, AUTO_ALLOW, UNCONFINED, *MANAGED_ONLY], FLAG),
    **dict.fromkeys([HOST_PORTS, PUBLISHED_PORTS], PORTS),
    **dict.fromkeys([PROCESSES, MEMORY, QUOTA], COUNT),
    **dict.fromkeys([AUTO_MEMORY, AUTO_COMPACT], FLAG),
    **dict.fromkeys(CHECK_SWITCHES, FLAG),
    TARGET: TEXTS,
    EXCLUDES: TEXTS,
    EFFORT: one_of(*EFFORT_LEVELS, "auto"),
    THINKING: FLAG,
    FALLBACK: TEXTS,
    **dict.fromkeys([PROVIDERS, MODELS], OBJECT),
    STORE: one_of("json", "sqlite"),
    HOOKS: OBJECT,
    **dict.fromkeys([NO_HOOKS, MANAGED_HOOKS_ONLY, NO_SKILL_SHELL], FLAG),
    **dict.fromkeys([HOOK_URLS, HOOK_VARIABLES], TEXTS),
    MCP_SERVERS: OBJECT,
    ENABLED_SERVERS: TEXTS,
    **dict.fromkeys([ALLOWED_SERVERS, DENIED_SERVERS], OBJECTS),
    **dict.fromkeys([ALL_SERVERS, MANAGED_SERVERS_ONLY], FLAG),
}
_SECTIONS = ("permissions", "sandbox", "sandbox.network", "sandbox.filesystem", "sandbox.limits")
# Repeating one of these names in an object could silently drop a restriction.
NEVER_REPEATED = frozenset(
    part for key in (*DENIALS, *STRICT_VALUES, *MANAGED_ONLY) for part in key.split(".")
)


def flatten(data: dict[str, Any], source: str, warn: Warn, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each known key that is set, with its validated value."""
    for name, value in data.items():
        key = prefix + name
        if is_comment(name):
            continue
        if "." in name or not (key in KEYS or key in UNSUPPORTED or key in _SECTIONS):
            warn(f'{source}: the key "{shorten(printable(key), 80)}" is unknown and ignored.{_hint(key)}')
        elif value is None:
            continue
        elif key in _SECTIONS:
            yield from flatten(checked(value, OBJECT, key, source), source, warn, key + ".")
        elif key == "env":
            yield key, _variables(checked(value, OBJECT, key, source), source)
        elif key in UNSUPPORTED:
            yield key, value
        elif key in (PROVIDERS, MODELS):
            yield key, (checked_providers if key == PROVIDERS else checked_models)(value, source, warn)
        elif key == FALLBACK:
            yield key, checked(value.split(",") if isinstance(value, str) else value, TEXTS, key, source)
        elif key in DENIALS:
            cleaned = checked(value, TEXTS, key, source)
            # A file's name may really hold a no-break space.
            yield key, cleaned + [item.strip() for item in value if "\xa0" in item.strip()]
        else:
            value = checked(value, KEYS[key], key, source)
            if value != "":
                yield key, "default" if (key, value) == (MODE, "manual") else value


def _variables(env: dict[str, Any], source: str) -> dict[str, str]:
    variables = {}
    for name, value in env.items():
        if value is None or name.startswith(("//", "#")):
            continue
        if not name or "=" in name or "\0" in name:
            raise source_error(source, ': each key of env must be a variable\'s name alone, without "=".')
        text = str(value).lower() if isinstance(value, int | float) else value
        if not is_text(text):
            raise source_error(source, f": env.{printable(name)} must be a string.")
        variables[name] = text
    return variables


def _hint(key: str) -> str:
    if key in KEYS or key in UNSUPPORTED or key in _SECTIONS:
        return " Write it as nested objects, without dots."
    # Match on the last part, which also finds a key that is in the wrong section.
    section, _, name = key.lower().rpartition(".")
    known = [*sorted(UNSUPPORTED), *_SECTIONS, *KEYS]
    known.sort(key=lambda other: other.rpartition(".")[0] == section)
    by_name = {other.rpartition(".")[2].lower(): other for other in known}
    near = get_close_matches(name[:80], by_name, n=1, cutoff=0.7)
    return f' Did you mean "{by_name[near[0]]}"?' if near else ""
