"""Hides a secret environment variable from processes that can inspect this one."""

import ctypes
import os


def take_secret_variable(name: str) -> str:
    """Return a variable's value, and erase it and any variable that repeats it.

    Only unsetting it would leave it in /proc/PID/environ.
    """
    value = os.environ.get(name, "").strip()
    secrets = [word for word in value.split() if len(word) >= 16]
    libc = ctypes.CDLL(None)
    libc.getenv.restype = ctypes.c_void_p
    for other, text in list(os.environ.items()):
        if other == name or any(secret in text for secret in secrets):
            if address := libc.getenv(os.fsencode(other)):
                ctypes.memset(address, 0, len(ctypes.string_at(address)))
            del os.environ[other]
    return value
