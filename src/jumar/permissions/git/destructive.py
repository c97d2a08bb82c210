"""What each destructive git command would lose."""

from collections.abc import Sequence

from msgspec import Struct

from jumar.permissions.git.repository import Change, Repository
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import Command, Options, Word, split_options, unescaped
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns

# Each with its options that take a value.
SUBCOMMANDS = {
    **dict.fromkeys(["reset", "rm", "reflog", "update-ref", "worktree", "read-tree", "checkout-index"], ""),
    **dict.fromkeys(["branch", "filter-branch", "filter-repo"], ""),
    "restore": "-s --source",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --force-create --orphan",
    "clean": "-e --exclude",
    "stash": "-m --message",
    "push": "-o --push-option --repo",
}
_FORCE = ("-f", "--force")


class Loss(Struct):
    files: list[Change] = []
    commits: list[str] = []
    other: list[str] = []


async def git_loss(command: Command, earlier: Sequence[Command], places: PathResolver) -> Loss:
    """Git is asked before any of the script has run, so what its `earlier` commands do is allowed for."""
    name = command.texts[1] if len(command.words) > 1 else ""
    if name not in SUBCOMMANDS or not (repository := Repository.around(places, command.cwd)):
        return Loss()
    options = split_options(command.words[2:], SUBCOMMANDS[name])
    if options.has("-h", "--help", "--dry-run") or (options.has("-n") and name in ("clean", "rm", "push")):
        return Loss()
    first = options.operands[0].text if options.operands else ""
    before = [other.texts[1:] for other in earlier if other.program == "git"]
    match name:
        case "reset":
            return await _reset(repository, options)
        case "restore" if options.has("-W", "--worktree") or not options.has("-S", "--staged"):
            staged = options.has("-S", "--staged", "-s", "--source")
            return await _overwritten(repository, options, options.operands, staged=staged)
        case "checkout" | "switch":
            return await _checkout(repository, options, takes_paths=name == "checkout")
        case "clean" if not options.has("-X"):
            return await _clean(repository, options, places)
        case "rm" if options.has(*_FORCE) and not options.has("--cached"):
            return await _overwritten(repository, options, options.operands, staged=True)
        case "read-tree" | "checkout-index" if options.has(*_FORCE) or {"-u", "--reset"} <= set(
            options.flags
        ):
            return Loss(await _uncommitted(repository))
        case "stash" if first in ("drop", "clear"):
            return await _stash(repository, options, before)
        case "branch":
            return await _branch(repository, options, before)
        case "update-ref" if first.startswith("refs/heads/") or first == "HEAD":
            branch = await repository.branch() if first == "HEAD" else first.removeprefix("refs/heads/")
            start = None if options.has("-d") else options.operands[-1].text
            return Loss(commits=await _moved(repository, branch, start))
        case "push":
            return await _push(repository, options)
        case "reflog" if first in ("expire", "delete", "drop"):
            stashes = await _stashes(repository) if options.has("--all") else []
            return Loss(commits=await repository.commits("--reflog", "--not", "--all"), other=stashes)
        case "filter-branch" | "filter-repo" if not options.has("--analyze"):
            return Loss(commits=await repository.commits("--all"))
        case "worktree" if first == "remove" and options.has(*_FORCE):
            for folder in places.expand(options.operands[-1], command.cwd):
                if (tree := Repository.around(places, folder)) and tree.top == places.real(folder):
                    changes = await tree.changes(untracked="all")
                    return Loss([change for change in changes if change.untracked or change.uncommitted])
    return Loss()


def _values(words: Sequence[Word]) -> list[str]:
    return [unescaped(pattern) for word in words if not word.unknown for pattern in word.patterns if pattern]


def _pathspecs(words: Sequence[Word], options: Options) -> list[str]:
    anything = options.has("--pathspec-from-file") or any(word.unknown for word in words)
    return [":/"] if anything else _values(words)


async def _uncommitted(repository: Repository) -> list[Change]:
    return [change for change in await repository.changes() if change.uncommitted]


async def _overwritten(
    repository: Repository, options: Options, paths: Sequence[Word], *, staged: bool
) -> Loss:
    changes = await repository.changes(specs) if (specs := _pathspecs(paths, options)) else []
    if options.has("--ours", "--theirs"):  # settling a conflict
        changes = [change for change in changes if "U" not in change.status and change.status != "AA"]
    return Loss([change for change in changes if (change.uncommitted if staged else change.unstaged)])


async def _reset(repository: Repository, options: Options) -> Loss:
    loss = Loss(await _uncommitted(repository) if options.has("--hard") else [])
    if len(options.operands) == 1 and options.dashes != 0 and (head := await repository.commit("HEAD")):
        names = _values(options.operands)
        if names and (target := await repository.commit(names[0])):
            loss.commits = await repository.orphans([head], [await repository.branch()], [target])
        elif not names and options.has("--hard"):
            loss.commits = await repository.orphans([head], [await repository.branch()])
    return loss


async def _checkout(repository: Repository, options: Options, *, takes_paths: bool) -> Loss:
    operands, revisions = options.operands, options.dashes
    if revisions is None:
        first = operands[0] if operands else None
        named = first and (first.dynamic or first.text == "-" or await repository.commit(first.text))
        revisions = 1 if named else 0
    if takes_paths and (operands[revisions:] or options.has("--pathspec-from-file")):
        loss = await _overwritten(repository, options, operands[revisions:], staged=revisions > 0)
        # With no such path, the name may be a branch that so far only a remote has.
        if loss.files or options.dashes is not None or len(operands) > 1:
            return loss
    loss = Loss(await _uncommitted(repository) if options.has(*_FORCE, "--discard-changes") else [])
    for branch in _values(options.values("-B", "-C", "--force-create")):
        loss.commits += await _moved(repository, branch, operands[0].text if operands else "HEAD")
    return loss


async def _clean(repository: Repository, options: Options, places: PathResolver) -> Loss:
    deep = options.has("-d") or options.operands
    changes = await repository.changes(
        _pathspecs(options.operands, options) or ["."], "all" if deep else "normal"
    )
    files = [change for change in changes if change.untracked and (deep or not places.is_folder(change.path))]
    spared = PathPatterns(word.text for word in options.values("-e", "--exclude"))
    try:
        return Loss([file for file in files if str(file.path.relative_to(repository.top)) not in spared])
    except UsageError:
        return Loss(files)


async def _stashes(repository: Repository) -> list[str]:
    return (await repository.output("stash", "list", "--format=%gd (%gs)")).splitlines()


async def _stash(repository: Repository, options: Options, before: Sequence[list[str]]) -> Loss:
    actions = [next(iter(words[1:]), "push") for words in before if words[:1] == ["stash"]]
    stashed = any(action in ("push", "save") or action.startswith("-") for action in actions)
    files = await _uncommitted(repository) if stashed and not {"apply", "pop"} & set(actions) else []
    stashes = await _stashes(repository)
    if options.operands[0].text == "clear" or any(word.dynamic for word in options.operands):
        return Loss(files, other=stashes)
    if "apply" in actions or (stashed and len(options.operands) == 1):
        return Loss(files)
    number = "".join(filter(str.isdigit, options.operands[-1].text)) or "0"
    return Loss(files, other=[stash for stash in stashes if stash.startswith(f"stash@{{{number}}}")])


async def _moved(repository: Repository, branch: str, start: str | None) -> list[str]:
    tip = await repository.commit(f"refs/heads/{branch}")
    kept = await repository.commit(start) if start else None
    return await repository.orphans([tip] if tip else [], [branch], [kept] if kept else [])


async def _branch(repository: Repository, options: Options, before: Sequence[list[str]]) -> Loss:
    names = _values(options.operands)
    if options.has("-D") or (options.has("-d", "--delete") and options.has(*_FORCE)):
        if any(word.unknown for word in options.operands):
            return Loss(
                commits=await repository.commits("--branches", "--not", "HEAD", "--tags", "--remotes")
            )
        tips = [tip for name in names if (tip := await repository.commit(f"refs/heads/{name}"))]
        merged = [name for words in before if words[:1] == ["merge"] for name in words if name in names]
        kept = [tip for name in merged if (tip := await repository.commit(name))]
        return Loss(commits=await repository.orphans(tips, names, kept))
    if names and options.has("-M", "-C", *_FORCE):
        if options.has("-M", "-C", "-m", "-c", "--move", "--copy"):
            return Loss(commits=await _moved(repository, names[-1], names[0] if names[1:] else "HEAD"))
        return Loss(commits=await _moved(repository, names[0], names[1] if names[1:] else "HEAD"))
    return Loss()


async def _push(repository: Repository, options: Options) -> Loss:
    texts = [word.text for word in options.operands]
    blind = options.has(*_FORCE, "--mirror") or any(text.startswith("+") for text in texts)
    deletes = options.has("-d", "--delete")
    loss = Loss()
    for refspec in texts[1:] or ["HEAD"]:
        if not (blind or deletes or options.has("--force-with-lease") or refspec.startswith(":")):
            continue
        source, _, target = refspec.lstrip("+").partition(":")
        target = (target or source).removeprefix("refs/heads/")
        target = await repository.branch() if target == "HEAD" else target
        upstream = (
            ""
            if texts
            else await repository.output("for-each-ref", "--format=%(upstream)", f"refs/heads/{target}")
        )
        remote = upstream.strip() or f"refs/remotes/{texts[0] if texts else 'origin'}/{target}"
        if tip := await repository.commit(remote):
            if source and not deletes:
                kept = list(filter(None, [await repository.commit(source)]))
            else:
                kept = ["--branches", f"--exclude={remote.removeprefix('refs/remotes/')}", "--remotes"]
            loss.commits += await repository.commits(tip, "--not", *kept)
    if (blind or options.has("--prune")) and await repository.output("remote"):
        loss.other.append("whatever was pushed to the remote since the last fetch")
    return loss
