"""Works out what each destructive git command would lose."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from jumar.permissions.git.repository import Repository, StatusEntry, git_options
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import ParsedArguments, ShellCommand, ShellWord, unescaped
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns

SUBCOMMANDS = {"reset", "restore", "checkout", "switch", "clean", "rm", "stash", "branch", "push", "worktree"}
SUBCOMMANDS |= {"reflog", "update-ref", "read-tree", "checkout-index", "filter-branch", "filter-repo"}
_FORCE = ("-f", "--force")


class GitLoss(Struct):
    """The files, commits and other things that a command would destroy."""

    files: list[StatusEntry] = []
    commits: list[str] = []
    other: list[str] = []
    removed: list[Path] = []
    """Untracked or ignored paths that it deletes whole."""


async def git_loss(command: ShellCommand, earlier: Sequence[ShellCommand], resolver: PathResolver) -> GitLoss:
    """Return what a git command would lose. None of the script has run yet, so `earlier` is allowed for."""
    name = command.git_subcommand
    repository = Repository.around(resolver, command.cwd) if name in SUBCOMMANDS else None
    if not repository:
        return GitLoss()
    options = git_options(command)
    if options.has("-h", "--help", "--dry-run") or (options.has("-n") and name in ("clean", "rm", "push")):
        return GitLoss()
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
        case "clean":
            loss = GitLoss() if options.has("-X") else await _clean(repository, options, resolver)
            loss.removed = await _cleaned_paths(repository, command, resolver)
            return loss
        case "rm" if options.has(*_FORCE) and not options.has("--cached"):
            return await _overwritten(repository, options, options.operands, staged=True)
        case "read-tree" | "checkout-index":
            if options.has(*_FORCE) or (options.has("-u") and options.has("--reset")):
                return GitLoss(await _uncommitted(repository))
        case "stash" if first in ("drop", "clear"):
            return await _stash(repository, options, before)
        case "branch":
            return await _branch(repository, options, before)
        case "update-ref" if first.startswith("refs/heads/") or first == "HEAD":
            branch = await repository.branch() if first == "HEAD" else first.removeprefix("refs/heads/")
            start = None if options.has("-d") else options.operands[-1].text
            return GitLoss(commits=await _moved(repository, branch, start))
        case "push":
            return await _push(repository, options)
        case "reflog" if first in ("expire", "delete", "drop"):
            stashes = await _stashes(repository) if options.has("--all") else []
            return GitLoss(commits=await repository.commits("--reflog", "--not", "--all"), other=stashes)
        case "filter-branch" | "filter-repo" if not options.has("--analyze"):
            return GitLoss(commits=await repository.commits("--all"))
        case "worktree" if first == "remove" and options.has(*_FORCE):
            for directory in resolver.expand(options.operands[-1], command.cwd):
                tree = Repository.around(resolver, directory)
                if tree and tree.top == resolver.real(directory):
                    return GitLoss(await tree.unsaved())
    return GitLoss()


def _values(words: Sequence[ShellWord]) -> list[str]:
    return [unescaped(pattern) for word in words if not word.unknown for pattern in word.patterns if pattern]


def _pathspecs(words: Sequence[ShellWord], options: ParsedArguments) -> list[str]:
    anything = options.has("--pathspec-from-file") or any(word.unknown for word in words)
    return [":/"] if anything else _values(words)


async def _uncommitted(repository: Repository) -> list[StatusEntry]:
    return [change for change in await repository.changes() if change.uncommitted]


async def _overwritten(
    repository: Repository, options: ParsedArguments, paths: Sequence[ShellWord], *, staged: bool
) -> GitLoss:
    specs = _pathspecs(paths, options)
    changes = await repository.changes(specs) if specs else []
    if options.has("--ours", "--theirs"):  # resolving a conflict
        changes = [change for change in changes if "U" not in change.status and change.status != "AA"]
    return GitLoss([change for change in changes if (change.uncommitted if staged else change.unstaged)])


async def _reset(repository: Repository, options: ParsedArguments) -> GitLoss:
    loss = GitLoss(await _uncommitted(repository) if options.has("--hard") else [])
    moves_branch = len(options.operands) == 1 and options.dashes != 0
    head = await repository.commit("HEAD") if moves_branch else None
    if head:
        names = _values(options.operands)
        target = await repository.commit(names[0]) if names else None
        if target or (not names and options.has("--hard")):
            kept = [target] if target else []
            loss.commits = await repository.orphans([head], [await repository.branch()], kept)
    return loss


async def _checkout(repository: Repository, options: ParsedArguments, *, takes_paths: bool) -> GitLoss:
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
    loss = GitLoss(await _uncommitted(repository) if options.has(*_FORCE, "--discard-changes") else [])
    for branch in _values(options.values("-B", "-C", "--force-create")):
        loss.commits += await _moved(repository, branch, operands[0].text if operands else "HEAD")
    return loss


async def _clean(repository: Repository, options: ParsedArguments, resolver: PathResolver) -> GitLoss:
    deep = options.has("-d") or options.operands
    specs = _pathspecs(options.operands, options) or ["."]
    changes = await repository.changes(specs, "all" if deep else "normal")
    files = [file for file in changes if file.untracked and (deep or not resolver.is_directory(file.path))]
    excluded = PathPatterns(word.text for word in options.values("-e", "--exclude"))
    try:
        return GitLoss([file for file in files if str(file.path.relative_to(repository.top)) not in excluded])
    except UsageError:
        return GitLoss(files)


async def _cleaned_paths(repository: Repository, command: ShellCommand, resolver: PathResolver) -> list[Path]:
    """Return the files and directories that `git clean` deletes, ignored ones included."""
    options = git_options(command)
    if options.has("-X"):
        selection = ["--ignored", "--exclude-standard"]
    else:
        selection = [] if options.has("-x") else ["--exclude-standard"]
    selection += [f"--exclude={word.text}" for word in options.values("-e", "--exclude")]
    specs = _pathspecs(options.operands, options)
    listing = ["ls-files", "-z", "--full-name", "--others", "--directory", *selection, "--", *specs]
    paths = [repository.top / name for name in (await repository.output(*listing)).split("\0") if name]
    if not options.has("-d") and not specs:
        return [path for path in paths if not resolver.is_directory(path)]
    switches = [text for text in command.texts if text == "--force" or re.fullmatch(r"-[a-zA-Z]+", text)]
    if "".join(switches).count("f") < 2:  # only then does git delete another repository
        return [path for path in paths if not resolver.mode(path / ".git")]
    return paths


async def _stashes(repository: Repository) -> list[str]:
    return (await repository.output("stash", "list", "--format=%gd (%gs)")).splitlines()


async def _stash(repository: Repository, options: ParsedArguments, before: Sequence[list[str]]) -> GitLoss:
    actions = [next(iter(words[1:]), "push") for words in before if words[:1] == ["stash"]]
    stashed = any(action in ("push", "save") or action.startswith("-") for action in actions)
    files = await _uncommitted(repository) if stashed and not {"apply", "pop"} & set(actions) else []
    stashes = await _stashes(repository)
    if options.operands[0].text == "clear" or any(word.dynamic for word in options.operands):
        return GitLoss(files, other=stashes)
    if "apply" in actions or (stashed and len(options.operands) == 1):
        return GitLoss(files)
    number = "".join(filter(str.isdigit, options.operands[-1].text)) or "0"
    return GitLoss(files, other=[stash for stash in stashes if stash.startswith(f"stash@{{{number}}}")])


async def _moved(repository: Repository, branch: str, start: str | None) -> list[str]:
    """Return the commits that are orphaned if the branch is moved to `start`, or deleted."""
    tips = await repository.existing_commits([f"refs/heads/{branch}"])
    kept = await repository.existing_commits([start] if start else [])
    return await repository.orphans(tips, [branch], kept)


async def _branch(repository: Repository, options: ParsedArguments, before: Sequence[list[str]]) -> GitLoss:
    names = _values(options.operands)
    if options.has("-D") or (options.has("-d", "--delete") and options.has(*_FORCE)):
        if any(word.unknown for word in options.operands):
            unmerged = await repository.commits("--branches", "--not", "HEAD", "--tags", "--remotes")
            return GitLoss(commits=unmerged)
        tips = await repository.existing_commits([f"refs/heads/{name}" for name in names])
        merged = [name for words in before if words[:1] == ["merge"] for name in words if name in names]
        kept = await repository.existing_commits(merged)
        return GitLoss(commits=await repository.orphans(tips, names, kept))
    if names and options.has("-M", "-C", *_FORCE):
        if options.has("-M", "-C", "-m", "-c", "--move", "--copy"):
            return GitLoss(commits=await _moved(repository, names[-1], names[0] if names[1:] else "HEAD"))
        return GitLoss(commits=await _moved(repository, names[0], names[1] if names[1:] else "HEAD"))
    return GitLoss()


async def _push(repository: Repository, options: ParsedArguments) -> GitLoss:
    texts = [word.text for word in options.operands]
    forced = options.has(*_FORCE, "--mirror") or any(text.startswith("+") for text in texts)
    deletes = options.has("-d", "--delete")
    loss = GitLoss()
    for refspec in texts[1:] or ["HEAD"]:
        if not (forced or deletes or options.has("--force-with-lease") or refspec.startswith(":")):
            continue
        source, _, target = refspec.lstrip("+").partition(":")
        target = (target or source).removeprefix("refs/heads/")
        target = await repository.branch() if target == "HEAD" else target
        upstream = ""
        if not texts:
            upstream = await repository.output("for-each-ref", "--format=%(upstream)", f"refs/heads/{target}")
        remote = upstream.strip() or f"refs/remotes/{texts[0] if texts else 'origin'}/{target}"
        if tip := await repository.commit(remote):
            if source and not deletes:
                kept = await repository.existing_commits([source])
            else:
                kept = ["--branches", f"--exclude={remote.removeprefix('refs/remotes/')}", "--remotes"]
            loss.commits += await repository.commits(tip, "--not", *kept)
    if (forced or options.has("--prune")) and await repository.output("remote"):
        loss.other.append("whatever was pushed to the remote since the last fetch")
    return loss
