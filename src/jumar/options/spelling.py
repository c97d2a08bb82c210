"""The parts name a setting by its flag. A program that embeds jumar is told the option's name instead."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from jumar.util.errors import JumarError

_ALIKE = (
    "model check protect sandbox permission-mode settings setting-sources resume session-id store tools "
    "max-turns max-tokens max-seconds max-budget-usd max-reasoning-attempts check-rounds check-timeout "
    "fallback-model planning-model effort max-thinking-tokens json-schema mcp-config debug-file agent "
    "auto-check allow-known-failures allow-test-changes target"
)
OPTIONS = {f"--{name}": f"`{name.replace('-', '_')}`" for name in _ALIKE.split()} | {
    "--add-dir": "`add_dirs`",
    "--allow-port": "`allow_ports`",
    "--publish-port": "`publish_ports`",
    "--allowedTools": "`allowed_tools`",
    "--disallowedTools": "`disallowed_tools`",
    "--continue": "`continue_latest=True`",
    "--fork-session": "`fork=True`",
    "--trust": "`trust=True`",
    "--yes": "an `approver` that agrees",
}
_FLAG = r"(?<![\w`-])(--[a-zA-Z][a-zA-Z-]*)(?: ID\b| '?CMD\b'?)?"


@contextmanager
def in_library_words(*typed: object, names: Mapping[str, str] = OPTIONS) -> Iterator[None]:
    """A flag that occurs in what the user has `typed`, as in the check `black --check .`, is theirs."""
    try:
        yield
    except JumarError as error:
        own = re.findall(_FLAG, repr(typed))
        ours = {flag: name for flag, name in names.items() if flag not in own}
        error.args = (re.sub(_FLAG, lambda flag: ours.get(flag[1], flag[0]), str(error)),)
        raise
