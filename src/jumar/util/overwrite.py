"""A stand-alone script that overwrites an open file with its stdin, completely or not at all.

Its arguments are the file descriptor and the input's length. On failure it prints the errno.
"""

import contextlib
import os
import sys


def write_at(fd: int, data: bytes, offset: int) -> None:
    view = memoryview(data)
    done = 0
    while done < len(view):
        done += os.pwrite(fd, view[done:], offset + done)


def _overwrite(fd: int, new: bytes) -> None:
    with open(fd, "rb", closefd=False) as file:
        old = file.read()
    try:
        # Extend the file first, so that a full disk fails before any old byte is touched.
        write_at(fd, new[len(old) :], len(old))
        write_at(fd, new[: len(old)], 0)
        os.ftruncate(fd, len(new))
    except OSError:
        with contextlib.suppress(OSError):
            os.ftruncate(fd, len(old))
            write_at(fd, old, 0)
        raise


def _main() -> int:
    fd, length = map(int, sys.argv[1:])
    data = sys.stdin.buffer.read()
    if len(data) != length:
        return 1  # The sender died.
    try:
        _overwrite(fd, data)
    except OSError as error:
        print(error.errno)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
