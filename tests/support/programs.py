"""Which programs this machine really has."""

import functools
import shutil
import subprocess

_THROUGH_RUSTUP = ("cargo", "rustfmt")


@functools.cache
def usable(program):
    """A version manager puts stand-ins on PATH, which fail when its HOME has no such program."""
    path = shutil.which(program)
    if path and (program in _THROUGH_RUSTUP or "/shims/" in path):
        return subprocess.run([path, "--version"], capture_output=True).returncode == 0
    return path is not None
