"""Which MCP servers the settings name, and which they forbid."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

from jumar.config import keys
from jumar.config.json_file import Warn
from jumar.config.scopes import first_value, gather
from jumar.config.settings_files import SettingsLayer
from jumar.util.text import printable


class ServerEntry(NamedTuple):
    """An MCP server as a settings file defines it."""

    name: str
    entry: Any
    """As written: not checked, and with its variables unexpanded."""
    source: str
    from_project: bool


class ServerPolicy(Struct, frozen=True):
    """Which MCP servers may run. It applies to every source, including the command line."""

    denied: tuple[dict[str, Any], ...] = ()
    allowed: tuple[dict[str, Any], ...] | None = None
    exclusive: str = ""
    """The managed-mcp.json whose servers are the only ones."""

    def refusal(self, name: str, entry: Any, source: str = "") -> str | None:
        """Return why a server may not run, or None. Call it again once its variables are expanded."""
        fields = entry if isinstance(entry, dict) else {}
        if self.exclusive not in ("", source):
            return f"only the servers in {self.exclusive} may run"
        if any(_rule_matches(rule, name, fields) for rule in self.denied):
            return f"{keys.DENIED_SERVERS} forbids it"
        if self.allowed is not None:
            # Anyone can choose a name, so it counts only where no command or URL is listed.
            kind = "serverUrl" if fields.get("url") else "serverCommand"
            rules = [rule for rule in self.allowed if kind in rule] or self.allowed
            if not any(_rule_matches(rule, name, fields) for rule in rules):
                return f"{keys.ALLOWED_SERVERS} does not list it"
        return None


def server_policy(layers: Sequence[SettingsLayer]) -> ServerPolicy:
    managed = [layer for layer in layers if layer.scope == "managed"]
    listing = managed if first_value(managed, keys.MANAGED_SERVERS_ONLY) else layers
    allowed = tuple(rule for layer in listing for rule in layer.values.get(keys.ALLOWED_SERVERS, ()))
    return ServerPolicy(
        tuple(rule for layer in layers for rule in layer.values.get(keys.DENIED_SERVERS, ())),
        None if first_value(listing, keys.ALLOWED_SERVERS) is None else allowed,
        next((layer.source for layer in managed if layer.source.endswith("/managed-mcp.json")), ""),
    )


def servers(layers: Sequence[SettingsLayer], policy: ServerPolicy, warn: Warn) -> Iterator[ServerEntry]:
    """Yield the servers that may run, highest scope first. A name may appear more than once."""
    disabled, enabled = gather(layers, keys.DISABLED_SERVERS), gather(layers, keys.ENABLED_SERVERS)
    for layer in layers:
        shared = layer.source.endswith("/.mcp.json")
        for name, entry in layer.values.get(keys.MCP_SERVERS, {}).items():
            if shared and name in disabled:
                continue
            reason = policy.refusal(name, entry, layer.source)
            if shared and enabled and name not in enabled and not first_value(layers, keys.ALL_SERVERS):
                reason = reason or f"{keys.ENABLED_SERVERS} does not list it"
            if reason:
                warn(f"{layer.source}: the MCP server {printable(name)} is left out, since {reason}.")
            else:
                yield ServerEntry(name, entry, layer.source, layer.from_project)


def _rule_matches(rule: dict[str, Any], name: str, fields: dict[str, Any]) -> bool:
    if "serverCommand" in rule:
        arguments = fields.get("args") or []
        return isinstance(arguments, list) and rule["serverCommand"] == [fields.get("command"), *arguments]
    if "serverUrl" in rule:
        return bool(fields.get("url")) and url_matches(str(rule["serverUrl"]), str(fields["url"]))
    return rule.get("serverName") == name


def url_matches(pattern: str, url: str) -> bool:
    """Match part by part, so that a `*` in the host cannot match a path. With no path, any path matches."""
    scheme, _, rest = pattern.rpartition("://")
    host, slash, path = rest.partition("/")
    try:
        given = urlsplit(url.strip())
        port = f":{given.port}" if given.port and ":" in host else ""
    except ValueError:
        return False
    pairs = (
        (scheme.lower() or "*", given.scheme),
        (host.lower().rstrip("."), (given.hostname or "").rstrip(".") + port),
        (slash + path or "*", (given.path or "/") + (given.query and f"?{given.query}")),
    )
    return all(re.fullmatch(re.escape(glob).replace(r"\*", ".*"), text) for glob, text in pairs)
