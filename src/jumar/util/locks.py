"""Advisory file locks between processes. The OS releases one when its holder dies."""

import fcntl
from typing import IO, Any

File = int | IO[Any]


def lock(file: File, *, shared: bool = False, wait: bool = True) -> bool:
    """Lock an open file or directory until `unlock` or close. Without `wait`, return False if it is held."""
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        return False
    return True


def unlock(file: File) -> None:
    """Release a lock now. Closing the file does not, while a child between fork and exec shares it."""
    fcntl.flock(file, fcntl.LOCK_UN)
