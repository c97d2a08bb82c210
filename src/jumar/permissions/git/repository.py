"""Queries a git repository without changing it, from inside the workspace's sandbox."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from jumar.core.protocols.workspace import wait_and_stop
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import ParsedArguments, ShellCommand, split_options
from jumar.util.errors import ToolError
from jumar.util.text import clean_output, shorten

_SECONDS = 10
_STATUS_OPTIONS = ("--porcelain", "-z", "--no-renames", "--ignore-submodules")
_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false")
# Each subcommand's options that take a value.
_VALUED_OPTIONS = {
    "restore": "-s --source",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --force-create --orphan",
    "clean": "-e --exclude",
    "stash": "-m --message",
    "push": "-o --push-option --repo",
    "commit": "-m -F -c -C --message --file --author --date --fixup",
    "merge": "-m -F -s -X --message --file --strategy --strategy-option",
    "rebase": "-s -X -x --onto --exec --strategy --strategy-option",
    **dict.fromkeys(["cherry-pick", "revert"], "-m -X --mainline --strategy --strategy-option"),
}


def git_options(command: ShellCommand) -> ParsedArguments:
    return split_options(command.words[2:], _VALUED_OPTIONS.get(command.git_subcommand, ""))


class GitFailed(Exception):
    """Raised when git cannot tell what is at risk."""


class StatusEntry(Struct, frozen=True):
    """One file in `git status`."""

    path: Path
    status: str
    """Git's two letters: the index against HEAD, and the file against the index."""

    @property
    def untracked(self) -> bool:
        return self.status == "??"

    @property
    def unstaged(self) -> bool:
        return self.status[1] in "MTAU"

    @property
    def uncommitted(self) -> bool:
        """A deletion holds no content to lose."""
        return self.unstaged or self.status[0] in "MTAU"


class Repository:
    """A git repository, as seen from one working directory."""

    def __init__(self, resolver: PathResolver, top: Path, cwd: Path) -> None:
        self._resolver, self.top, self._cwd = resolver, top, cwd

    @classmethod
    def around(cls, resolver: PathResolver, directory: Path) -> "Repository | None":
        """Return the repository that contains a directory. One in the scratch directory does not count."""
        directory = resolver.real(directory)
        if resolver.temporary(directory) or not resolver.is_directory(directory):
            return None
        for top in (directory, *directory.parents):
            git = top / ".git"
            if resolver.mode(git / "HEAD") or (resolver.mode(git) and not resolver.is_directory(git)):
                return cls(resolver, top, directory)
        return None

    async def changes(self, pathspecs: Sequence[str] = (), untracked: str = "no") -> list[StatusEntry]:
        options = [*_STATUS_OPTIONS, f"--untracked-files={untracked}"]
        entries = (await self.output("status", *options, "--", *pathspecs)).split("\0")
        return [StatusEntry(self.top / entry[3:], entry[:2]) for entry in entries if entry]

    async def unsaved(self, pathspecs: Sequence[str] = ()) -> list[StatusEntry]:
        return [file for file in await self.changes(pathspecs, "all") if file.untracked or file.uncommitted]

    async def commit(self, name: str) -> str | None:
        found = await self.output("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return found.strip() or None

    async def existing_commits(self, names: Sequence[str]) -> list[str]:
        return list(filter(None, [await self.commit(name) for name in names]))

    async def branch(self) -> str:
        """Empty when HEAD is detached."""
        return (await self.output("symbolic-ref", "-q", "HEAD")).strip().removeprefix("refs/heads/")

    async def commits(self, *revisions: str) -> list[str]:
        lines = (await self.output("log", "--format=%h %s", "--max-count=1000", *revisions, "--")).split("\n")
        return [shorten(line, 60) for line in lines if line]

    async def orphans(
        self, tips: Sequence[str], branches: Sequence[str], kept: Sequence[str] = ()
    ) -> list[str]:
        """Return the commits of `tips` that would be unreachable without these branches."""
        others = [*(f"--exclude={name}" for name in branches if name), "--branches", "--tags", "--remotes"]
        return await self.commits(*tips, "--not", *kept, *others) if tips else []

    async def output(self, *arguments: str) -> str:
        """Run git and return its output. Exit code 1 is not an error: it means "no such thing"."""
        output, errors = bytearray(), bytearray()
        try:
            argv = [*_GIT, "-C", str(self._cwd), *arguments]
            process = await self._resolver.workspace.spawn(argv, output.extend, errors=errors.extend)
            ended = await wait_and_stop(process, _SECONDS)
        except (ToolError, OSError) as error:
            raise GitFailed(str(error).rstrip(".")) from None
        if ended is None:
            raise GitFailed(f"it took over {_SECONDS} s")
        if ended.code > 1:
            first_line = clean_output(bytes(errors)).strip().partition("\n")[0]
            raise GitFailed(first_line or f"exit code {ended.code}")
        return os.fsdecode(bytes(output))
