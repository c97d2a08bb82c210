"""The two things that git is run for: fetching one commit, and applying a patch."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from jumar.util.errors import UsageError
from jumar.util.secrets import Secrets
from jumar.workspace.scratch import remove_tree

_SECONDS = 1800
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
_NO_GIT = "This needs git, which is not on PATH. Install it."
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


async def check_out(source: str, commit: str, root: Path, environ: Mapping[str, str]) -> None:
    """That commit alone, so that no later one can be looked up."""
    if not re.fullmatch(r"\w[\w./+-]*", commit):
        raise UsageError(f"{commit!r} is not a commit, a tag or a branch.")
    env = {name: value for name, value in environ.items() if name not in _ELSEWHERE} | _UNATTENDED
    fetch = ("fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--")
    root.mkdir()
    await _git(root, env, "init", "-q", "--template=")
    try:
        await _git(root, env, *fetch, source, commit)
    except UsageError as error:
        missing = UsageError(f"The repository has no commit, tag or branch {commit}.")
        if not re.fullmatch("[0-9a-f]{4,64}", commit):
            raise missing if "couldn't find remote ref" in str(error) else error from None
        # No server takes a short hash, and some take no hash at all.
        await _git(root, env, "clone", "-q", "--bare", "--", source, str(whole := root / ".git/whole"))
        try:
            full = await _git(whole, env, "rev-parse", "--verify", "-q", f"{commit}^{{commit}}")
        except UsageError:
            raise missing from None
        await _git(root, env, *fetch, str(whole), full)
        remove_tree(whole)
    await _git(root, env, "-c", f"core.hooksPath={os.devnull}", "checkout", "-q", "--detach", "FETCH_HEAD")
    (root / ".git/FETCH_HEAD").unlink()  # its address may hold a password


def apply_patch(patch: str, root: Path, environ: Mapping[str, str]) -> None:
    """All of it or none. Git is kept from every repository and setting, which could name programs."""
    env = {"PATH": environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
    if not patch.strip():
        return
    words = ["git", "apply", "--whitespace=nowarn", "-"]
    try:
        done = subprocess.run(words, cwd=root, env=env, input=patch.encode(), capture_output=True)
    except FileNotFoundError:
        raise UsageError(_NO_GIT) from None
    if done.returncode:
        raise _failed(done.stderr, env)


async def _git(folder: Path, env: Mapping[str, str], *words: str) -> str:
    """When it is cancelled or too slow, git ends, and so do the programs that it has started."""
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", *words),
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # with no terminal, ssh cannot wait for a password
        )
    except FileNotFoundError:
        raise UsageError(_NO_GIT) from None
    try:
        output, errors = await asyncio.wait_for(process.communicate(), _SECONDS)
    except TimeoutError:
        raise UsageError(f"git {words[0]} did not end within {_SECONDS} s.") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        raise _failed(errors, env)
    return output.decode().strip()


def _failed(errors: bytes, env: Mapping[str, str]) -> UsageError:
    said = " ".join(errors.decode(errors="replace").split())
    return UsageError(f"git failed: {Secrets(env).redact(said)}")
