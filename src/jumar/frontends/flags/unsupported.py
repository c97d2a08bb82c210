"""Claude Code's flags that jumar does not act on. Each is accepted, named in a warning, or refused."""

import argparse
import os

from jumar.util.errors import UsageError

_NEEDLESS = ("--verbose", "--await-initialize", "--allow-dangerously-skip-permissions", "--no-chrome")
"""jumar always works as these ask."""

# The number of values that each takes.
_IGNORED: dict[str, int | str] = {
    **dict.fromkeys(("--ax-screen-reader", "--brief", "--chrome", "--ide", "--session-mirror", "--tmux"), 0),
    **dict.fromkeys(("--allow-account-switch", "--exclude-dynamic-system-prompt-sections"), 0),
    **dict.fromkeys(("--autocompact", "--betas", "--name", "-n", "--plugin-dir"), 1),
    **dict.fromkeys(("--system-prompt-snapshot", "--task-budget", "--thinking-display"), 1),
    "--remote-control-session-name-prefix": 1,
    **dict.fromkeys(("-d", "--prompt-suggestions", "--remote-control"), "?"),
}
_HINTS = {
    "-d": "spell it --debug",
    "--session-mirror": "nothing reaches the SDK's session_store",
    "--task-budget": "--max-tokens is a hard limit",
}

_HERE = "the work would be done here, in this folder"
_REFUSED = {
    **dict.fromkeys(("--worktree", "-w"), f"{_HERE}. Make one with `git worktree add`, and run jumar there"),
    **dict.fromkeys(("--cloud", "--environment", "--teleport"), f"{_HERE}. For a VM, use --sandbox e2b"),
    **dict.fromkeys(("--from-pr", "--file", "--desktop", "--sdk-url"), "the run would lack its input"),
    **dict.fromkeys(("--bg", "--background"), "the run would not return at once. Use `jumar serve`"),
    "--restricted": "the agent could do more. Use --tools, --setting-sources= and --permission-mode",
    "--safe-mode": "your customisations would run. Use --bare",
    "--disable-slash-commands": "skills would run. Use --disallowedTools Skill, or --bare",
    "--plugin-url": "any hooks in the plugin would not guard the run",
}


class _Note(argparse.Action):
    def __call__(
        self, parser: object, found: argparse.Namespace, values: object, flag: object = None
    ) -> None:
        if flag in _REFUSED:
            raise UsageError(f"jumar has no {flag}, and does not ignore it, since {_REFUSED[str(flag)]}.")
        if flag == "--plugin-dir" and isinstance(values, list) and _may_have_hooks(values[0]):
            raise UsageError(
                f"jumar loads no plugins, and the one in {values[0]} may have hooks that guard the run. "
                "Move them to your settings, and leave out --plugin-dir."
            )
        found.foreign = [*found.foreign, flag]


def add_foreign_flags(parser: argparse.ArgumentParser) -> None:
    counts = {**dict.fromkeys(_NEEDLESS, 0), **_IGNORED, **dict.fromkeys(_REFUSED, "?")}
    for flag, count in counts.items():
        parser.add_argument(
            flag, nargs=count, action=_Note, dest="foreign", default=[], help=argparse.SUPPRESS
        )


def foreign_warning(arguments: argparse.Namespace) -> str:
    flags = [flag for flag in dict.fromkeys(arguments.foreign) if flag in _IGNORED]
    named = [f"{flag} ({_HINTS[flag]})" if flag in _HINTS else flag for flag in flags]
    return f"Ignored, since jumar does not support it: {', '.join(named)}." if named else ""


def _may_have_hooks(plugin: str) -> bool:
    if os.path.isfile(plugin) or os.path.exists(os.path.join(plugin, "hooks")):  # a file is an archive
        return True
    try:
        with open(os.path.join(plugin, ".claude-plugin", "plugin.json"), "rb") as manifest:
            return b'"hooks"' in manifest.read(1 << 20).replace(b"\0", b"")
    except OSError:
        return False
