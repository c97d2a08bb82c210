"""Stops git commands that would take a file hidden by the sandbox for deleted, and stage or print it."""

import contextlib
import shlex

from jumar.permissions.git.repository import GitFailed, Repository
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import Script, ShellCommand, split_options
from jumar.util.text import join_truncated

# Each subcommand, with its options that take a value.
_SUBCOMMANDS = {"add": "", "commit": "-m -F -c -C --message --file --author --date --fixup", "diff": ""}
_SHOW_NO_FILES = ("--stat", "--shortstat", "--numstat", "--name-only", "--name-status", "--quiet", "--check")


async def hidden_file_conflict(script: Script, resolver: PathResolver) -> str:
    """Return why the script should not start, or "" if it may."""
    for command in script.walk():
        name = command.git_subcommand
        pathspecs = _pathspecs(name, command, resolver) if name in _SUBCOMMANDS else None
        if pathspecs is None:
            continue
        with contextlib.suppress(GitFailed):
            repository = Repository.around(resolver, command.cwd)
            changes = await repository.changes(pathspecs) if repository else []
            hidden = [
                c.path for c in changes if c.status[1] != " " and not resolver.workspace.can_read(c.path)
            ]
            if repository and hidden:
                others = shlex.join(f":/!{path.relative_to(repository.top)}" for path in hidden[:3])
                shown = join_truncated([resolver.shown(path) for path in hidden])
                return (
                    f"git {name} would treat hidden {shown} as deleted. "
                    f"Name the paths that you mean, or leave these out: -- {others}"
                )
    return ""


def _pathspecs(name: str, command: ShellCommand, resolver: PathResolver) -> list[str] | None:
    """Return the part of the working tree that the command covers: [] for all of it, None for none."""
    options = split_options(command.words[2:], _SUBCOMMANDS[name])
    if any(word.dynamic for word in options.operands):
        return None
    texts = [word.text for word in options.operands]
    if name != "diff":
        return texts if texts or options.has("-A", "-a", "--all", "-u", "--update") else None
    revisions = options.dashes
    if revisions is None:
        paths = (at for at, text in enumerate(texts) if text[:1] == ":" or resolver.mode(command.cwd / text))
        revisions = next(paths, len(texts))
    of_commits = revisions > 1 or ".." in "".join(texts[:revisions]) or options.has("--cached", "--staged")
    return None if of_commits or options.has(*_SHOW_NO_FILES) else texts[revisions:]
