"""Which programs this machine really has. As a script, it fails if one that CI requires is missing."""

import functools
import os
import shutil
import subprocess
import sys

_THROUGH_RUSTUP = ("cargo", "rustfmt")
REQUIRED = (
    *("node", "npm", "pnpm", "yarn", "yarn-berry", "jest", "vitest", "mocha", "ava", "tape"),
    *("poetry", "uv", "tox", "nox", "hatch", "pdm"),
    *("go", "just", "make", "cc", "cmake", "ctest", "git", "bwrap", "rg", "tmux", "chromium"),
    "actionlint",
)
# The GOCACHE for tests with a home of their own. Building Go's standard library anew takes half a minute.
GO_CACHE = os.environ.get("GOCACHE", os.path.expanduser("~/.cache/go-build"))


@functools.cache
def usable(program):
    """A version manager puts stand-ins on PATH, which fail when its HOME has no such program."""
    path = shutil.which(program)
    if path and (program in _THROUGH_RUSTUP or "/shims/" in path):
        return subprocess.run([path, "--version"], capture_output=True).returncode == 0
    return path is not None


if __name__ == "__main__":
    missing = [program for program in REQUIRED if not usable(program)]
    if missing:
        sys.exit(f"The tests need these programs, which are not on PATH: {', '.join(missing)}")
