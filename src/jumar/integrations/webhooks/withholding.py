"""Keeping a secret that came by the environment from every process that looks at ours."""

import ctypes
import os


def take_variable(name: str) -> str:
    """Unsetting alone would leave it in /proc/PID/environ. Variables that repeat it go too."""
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
