"""Finds the uncommitted work and the git history that a script would destroy."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from jumar.permissions.git.destructive import SUBCOMMANDS, GitLoss, git_loss
from jumar.permissions.git.repository import GitFailed, Repository
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import UNKNOWN, ShellCommand, ShellScript, ShellWord, plain, split_options
from jumar.util.patterns import GENERATED_DIRS
from jumar.util.text import join_truncated, pluralize

_REMOVERS = ("rm", "unlink", "shred")
_HISTORY = ("objects", "refs", "logs", "packed-refs", "HEAD")
_MAX_PATHSPECS = 100


class DataLossRisk(Struct, frozen=True):
    """What a script may destroy."""

    files: tuple[Path, ...] = ()
    reason: str = ""
    """Empty when nothing is at risk."""


def may_destroy(source: str) -> bool:
    """A quick test of the raw text, so that most commands need no parsing."""
    words = set(re.findall(r"[\w-]+", re.sub(r"\\\n|['\"\\]", "", source)))
    if "$'" in source or not words.isdisjoint((*_REMOVERS, "-delete")):
        return True
    return "git" in words and not words.isdisjoint(SUBCOMMANDS)


async def find_risk(
    script: ShellScript,
    resolver: PathResolver,
    is_agents_own: Callable[[Path], Awaitable[bool]],
    *,
    confined: bool,
) -> DataLossRisk:
    """Ask git what each destructive command in the script would lose."""
    total = GitLoss()
    errors = []
    commands = list(script.walk())
    for index, command in enumerate(commands):
        try:
            if command.program == "git":
                losses = [await git_loss(command, commands[:index], resolver)]
            else:
                losses = await _removal_losses(command, resolver, confined)
        except GitFailed as error:
            errors.append(f"Git could not tell what `{' '.join(command.texts)}` would destroy: {error}.")
            continue
        for loss in losses:
            total.files += loss.files
            total.commits += loss.commits
            total.other += loss.other

    candidates = dict.fromkeys(
        change.path
        for change in total.files
        if (resolver.inside(change.path) or not confined)
        and not (change.untracked and GENERATED_DIRS.intersection(Path(resolver.display(change.path)).parts))
    )
    files = tuple([path for path in candidates if not await is_agents_own(path)])
    lost = list(dict.fromkeys(total.other))
    if commits := list(dict.fromkeys(total.commits)):
        lost.insert(0, f"{pluralize(len(commits), 'commit')} ({join_truncated(commits)})")
    if files:
        lost.insert(
            0, f"uncommitted work in {join_truncated([resolver.display(path) for path in files], 10)}"
        )
    warnings = [f"It may destroy {'; and '.join(lost)}."] if lost else []
    return DataLossRisk(files, " ".join(warnings + errors))


async def _removal_losses(command: ShellCommand, resolver: PathResolver, confined: bool) -> list[GitLoss]:
    if command.program == "find" and "-delete" in command.texts:
        return await _find_losses(command.words, command.cwd, resolver, confined)
    if command.program not in _REMOVERS:
        return []
    options = split_options(command.words[1:])
    losses, targets = [], []
    for word in options.operands:
        if word.found_by:
            losses += await _find_losses(word.found_by, command.cwd, resolver, confined)
        elif word.unknown:
            losses += await _dynamic_word_losses(word, command.cwd, resolver, confined)
        for path in resolver.expand(word, command.cwd):
            # A link is removed, not what it leads to.
            follows = word.text.endswith("/") or path.name in ("", "..")
            path = resolver.real(path) if follows else resolver.real(path.parent) / path.name
            link = resolver.real(path) != path
            if link or options.has("-r", "-R", "--recursive") or not resolver.is_directory(path):
                targets += [path] if link or resolver.mode(path) else []
    return [*losses, *await _losses_under(targets, resolver, confined)]


async def _dynamic_word_losses(
    word: ShellWord, cwd: Path, resolver: PathResolver, confined: bool
) -> list[GitLoss]:
    """Return the losses from removing everything that fits the known start and end of the word."""
    losses = []
    for pattern in (pattern for pattern in word.patterns if UNKNOWN in pattern):
        directory, slash, _ = pattern.partition(UNKNOWN)[0].rpartition("/")
        bases = [
            resolver.real(path)
            for path in resolver.expand(ShellWord(directory, (directory + slash or ".",)), cwd)
        ]
        name = pattern.rstrip("/").rpartition("/")[2].replace(UNKNOWN, "*")
        losses += _filter_by_name(
            await _losses_under(bases, resolver, confined, history=False), [name], resolver
        )
    return losses


async def _find_losses(
    find: Sequence[ShellWord], cwd: Path, resolver: PathResolver, confined: bool
) -> list[GitLoss]:
    """Return the losses from removing what `find` may list, judged by its start points and name tests."""
    words = [word for word in find[1:] if word.text not in ("-H", "-L", "-P")]
    texts = [word.text for word in words]
    end = next((at for at, text in enumerate(texts) if text[:1] in "-(!"), len(texts))
    starts = [plain(".") if word.unknown else word for word in words[:end]] or [plain(".")]
    bases = [resolver.real(path) for word in starts for path in resolver.expand(word, cwd)]
    names = [
        "*" if words[at + 1].dynamic else texts[at + 1]
        for at, text in enumerate(texts[:-1])
        if text in ("-name", "-iname")
        and texts[at - 1] not in ("!", "-not")
        and "-prune" not in texts[at + 2 : at + 3]
    ]
    if "-empty" in texts and "-o" not in texts:
        return []
    history = not names or ".git" in names
    return _filter_by_name(
        await _losses_under(bases, resolver, confined, history=history), names or ["*"], resolver
    )


def _filter_by_name(losses: list[GitLoss], names: Sequence[str], resolver: PathResolver) -> list[GitLoss]:
    for loss in losses:
        loss.files = [
            file
            for file in loss.files
            if any(
                fnmatchcase(part.lower(), name.lower())
                for part in Path(resolver.display(file.path)).parts
                for name in names
            )
        ]
    return losses


async def _losses_under(
    targets: Sequence[Path], resolver: PathResolver, confined: bool, *, history: bool = True
) -> list[GitLoss]:
    """Return what would be lost with these files and directories."""
    root = resolver.workspace.root
    by_top: dict[Path, set[Path]] = {}
    for target in targets:
        for path in (target, root) if target in root.parents else (target,):
            directory = path if resolver.is_directory(path) and resolver.real(path) == path else path.parent
            reachable = resolver.inside(path) or not confined
            repository = Repository.around(resolver, directory) if reachable else None
            if repository:
                by_top.setdefault(repository.top, set()).add(path)

    losses = []
    for top, paths in by_top.items():
        repository = Repository(resolver, top, top)
        git_directory = top / ".git"
        files = [
            f":(literal){os.path.relpath(path, top)}"
            for path in paths
            if not path.is_relative_to(git_directory)
        ]
        changes = (
            await repository.changes(files if len(files) <= _MAX_PATHSPECS else (), "all") if files else []
        )
        at_risk = (change for change in changes if change.untracked or change.uncommitted)
        loss = GitLoss(
            [change for change in at_risk if not paths.isdisjoint((change.path, *change.path.parents))]
        )
        if (
            history
            and resolver.is_directory(git_directory)
            and any(_holds_history(path, git_directory) for path in paths)
        ):
            loss.commits = await repository.commits("--all", "--not", "--remotes")
        losses.append(loss)
    return losses


def _holds_history(path: Path, git_directory: Path) -> bool:
    if git_directory.is_relative_to(path):
        return True
    return path.suffix != ".lock" and any(path.is_relative_to(git_directory / name) for name in _HISTORY)
