"""A committed file that the sandbox hides looks deleted to git, which would stage that or print the file."""

import contextlib
import shlex

from jumar.permissions.git.repository import GitFailed, Repository
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import Command, Script, split_options
from jumar.util.text import join_truncated

# Each with its options that take a value.
_SUBCOMMANDS = {"add": "", "commit": "-m -F -c -C --message --file --author --date --fixup", "diff": ""}
_SHOW_NO_FILES = ("--stat", "--shortstat", "--numstat", "--name-only", "--name-status", "--quiet", "--check")


async def takes_hidden_files(script: Script, places: PathResolver) -> str:
    """Why the script should not start, if so."""
    for command in script.walk():
        name = command.texts[1] if command.program == "git" and command.words[1:] else ""
        if name not in _SUBCOMMANDS or (pathspecs := _pathspecs(name, command, places)) is None:
            continue
        with contextlib.suppress(GitFailed):
            repository = Repository.around(places, command.cwd)
            changes = await repository.changes(pathspecs) if repository else []
            hidden = [c.path for c in changes if c.status[1] != " " and not places.workspace.can_read(c.path)]
            if repository and hidden:
                others = shlex.join(f":/!{path.relative_to(repository.top)}" for path in hidden[:3])
                return (
                    f"git {name} would take hidden {join_truncated([places.shown(path) for path in hidden])} for "
                    f"deleted. Name the paths that you mean, or leave these out: -- {others}"
                )
    return ""


def _pathspecs(name: str, command: Command, places: PathResolver) -> list[str] | None:
    """The part of the working tree that it takes in: empty for all of it, and None for none."""
    options = split_options(command.words[2:], _SUBCOMMANDS[name])
    if any(word.dynamic for word in options.operands):
        return None
    texts = [word.text for word in options.operands]
    if name != "diff":
        return texts if texts or options.has("-A", "-a", "--all", "-u", "--update") else None
    revisions = options.dashes
    if revisions is None:
        paths = (at for at, text in enumerate(texts) if text[:1] == ":" or places.mode(command.cwd / text))
        revisions = next(paths, len(texts))
    of_commits = revisions > 1 or ".." in "".join(texts[:revisions]) or options.has("--cached", "--staged")
    return None if of_commits or options.has(*_SHOW_NO_FILES) else texts[revisions:]
