"""The uncommitted work and the history that a script would destroy."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from jumar.permissions.git.destructive import SUBCOMMANDS, Loss, git_loss
from jumar.permissions.git.repository import GitFailed, Repository
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import UNKNOWN, Command, Script, Word, plain, split_options
from jumar.util.patterns import GENERATED_FOLDERS
from jumar.util.text import join_truncated, pluralize

_REMOVERS = ("rm", "unlink", "shred")
_HISTORY = ("objects", "refs", "logs", "packed-refs", "HEAD")
_MOST_PATHSPECS = 100


class Risk(Struct, frozen=True):
    files: tuple[Path, ...] = ()
    reason: str = ""
    """Empty when nothing is at risk."""


def may_destroy(source: str) -> bool:
    """A quick look that spares most commands the parser."""
    words = set(re.findall(r"[\w-]+", re.sub(r"\\\n|['\"\\]", "", source)))
    if "$'" in source or not words.isdisjoint((*_REMOVERS, "-delete")):
        return True
    return "git" in words and not words.isdisjoint(SUBCOMMANDS)


async def find_risk(
    script: Script, places: PathResolver, is_agents_own: Callable[[Path], Awaitable[bool]], *, confined: bool
) -> Risk:
    total, faults = Loss(), []
    commands = list(script.walk())
    for index, command in enumerate(commands):
        try:
            if command.program == "git":
                losses = [await git_loss(command, commands[:index], places)]
            else:
                losses = await _removals(command, places, confined)
        except GitFailed as error:
            faults.append(f"Git could not tell what `{' '.join(command.texts)}` would destroy: {error}.")
            continue
        for loss in losses:
            total.files += loss.files
            total.commits += loss.commits
            total.other += loss.other

    candidates = dict.fromkeys(
        change.path
        for change in total.files
        if (places.inside(change.path) or not confined)
        and not (change.untracked and GENERATED_FOLDERS.intersection(Path(places.shown(change.path)).parts))
    )
    files = tuple([path for path in candidates if not await is_agents_own(path)])
    lost = list(dict.fromkeys(total.other))
    if commits := list(dict.fromkeys(total.commits)):
        lost.insert(0, f"{pluralize(len(commits), 'commit')} ({join_truncated(commits)})")
    if files:
        lost.insert(0, f"uncommitted work in {join_truncated([places.shown(path) for path in files], 10)}")
    return Risk(files, " ".join([*([f"It may destroy {'; and '.join(lost)}."] if lost else []), *faults]))


async def _removals(command: Command, places: PathResolver, confined: bool) -> list[Loss]:
    if command.program == "find" and "-delete" in command.texts:
        return await _found(command.words, command.cwd, places, confined)
    if command.program not in _REMOVERS:
        return []
    options = split_options(command.words[1:])
    losses, targets = [], []
    for word in options.operands:
        if word.found_by:
            losses += await _found(word.found_by, command.cwd, places, confined)
        elif word.unknown:
            losses += await _guessed(word, command.cwd, places, confined)
        for path in places.expand(word, command.cwd):
            # A link is removed, not what it leads to.
            follows = word.text.endswith("/") or path.name in ("", "..")
            path = places.real(path) if follows else places.real(path.parent) / path.name
            link = places.real(path) != path
            if link or options.has("-r", "-R", "--recursive") or not places.is_folder(path):
                targets += [path] if link or places.mode(path) else []
    return [*losses, *await _under(targets, places, confined)]


async def _guessed(word: Word, cwd: Path, places: PathResolver, confined: bool) -> list[Loss]:
    """All that fits the known beginning and end of the word."""
    losses = []
    for pattern in (pattern for pattern in word.patterns if UNKNOWN in pattern):
        folder, slash, _ = pattern.partition(UNKNOWN)[0].rpartition("/")
        bases = [places.real(path) for path in places.expand(Word(folder, (folder + slash or ".",)), cwd)]
        name = pattern.rstrip("/").rpartition("/")[2].replace(UNKNOWN, "*")
        losses += _named(await _under(bases, places, confined, history=False), [name], places)
    return losses


async def _found(find: Sequence[Word], cwd: Path, places: PathResolver, confined: bool) -> list[Loss]:
    """What `find` may list, going by its starting points and its tests of names."""
    words = [word for word in find[1:] if word.text not in ("-H", "-L", "-P")]
    texts = [word.text for word in words]
    end = next((at for at, text in enumerate(texts) if text[:1] in "-(!"), len(texts))
    starts = [plain(".") if word.unknown else word for word in words[:end]] or [plain(".")]
    bases = [places.real(path) for word in starts for path in places.expand(word, cwd)]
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
    return _named(await _under(bases, places, confined, history=history), names or ["*"], places)


def _named(losses: list[Loss], names: Sequence[str], places: PathResolver) -> list[Loss]:
    for loss in losses:
        loss.files = [
            file
            for file in loss.files
            if any(
                fnmatchcase(part.lower(), name.lower())
                for part in Path(places.shown(file.path)).parts
                for name in names
            )
        ]
    return losses


async def _under(
    targets: Sequence[Path], places: PathResolver, confined: bool, *, history: bool = True
) -> list[Loss]:
    """What would be lost with these files and folders."""
    root = places.workspace.root
    by_top: dict[Path, set[Path]] = {}
    for target in targets:
        for path in (target, root) if target in root.parents else (target,):
            folder = path if places.is_folder(path) and places.real(path) == path else path.parent
            if (places.inside(path) or not confined) and (repository := Repository.around(places, folder)):
                by_top.setdefault(repository.top, set()).add(path)

    losses = []
    for top, paths in by_top.items():
        repository, store = Repository(places, top, top), top / ".git"
        files = [
            f":(literal){os.path.relpath(path, top)}" for path in paths if not path.is_relative_to(store)
        ]
        changes = (
            await repository.changes(files if len(files) <= _MOST_PATHSPECS else (), "all") if files else []
        )
        at_risk = (change for change in changes if change.untracked or change.uncommitted)
        loss = Loss(
            [change for change in at_risk if not paths.isdisjoint((change.path, *change.path.parents))]
        )
        if history and places.is_folder(store) and any(_holds_history(path, store) for path in paths):
            loss.commits = await repository.commits("--all", "--not", "--remotes")
        losses.append(loss)
    return losses


def _holds_history(path: Path, store: Path) -> bool:
    if store.is_relative_to(path):
        return True
    return path.suffix != ".lock" and any(path.is_relative_to(store / name) for name in _HISTORY)
