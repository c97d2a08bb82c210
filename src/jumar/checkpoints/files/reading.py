"""The state of one file, link or folder."""

import errno
import hashlib
import os
import stat
import time

from jumar.core.protocols.snapshots import FileState
from jumar.util.files import open_folder

MAX_FILE_BYTES = 5 << 20
# File times are coarse: a file that changed this recently may change again and look the same.
SETTLED_NS = 2_000_000_000


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stamp_of(status: os.stat_result) -> int:
    return hash((status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def is_settled(status: os.stat_result) -> bool:
    """Ask before reading the file."""
    return status.st_ctime_ns < time.time_ns() - SETTLED_NS


def has_content(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def unread(status: os.stat_result) -> FileState:
    version = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return FileState(status.st_mode, version, stored=False)


def identity_of(state: FileState | None) -> str:
    """What a rename keeps of an unread file's digest. Empty for any other state."""
    return state.digest.rpartition("-")[0] if state else ""


def read(folder: int, name: str, status: os.stat_result) -> tuple[FileState, bytes | None]:
    if status.st_size > MAX_FILE_BYTES:
        return unread(status), None
    try:
        if stat.S_ISLNK(status.st_mode):
            data = os.readlink(os.fsencode(name), dir_fd=folder)
        else:
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
            try:
                data = os.read(fd, status.st_size)
                while len(data) < status.st_size and (more := os.read(fd, status.st_size - len(data))):
                    data += more
            finally:
                os.close(fd)
    except OSError:
        return unread(status), None
    return FileState(status.st_mode, digest_of(data)), data


def read_place(place: str, limit: int = MAX_FILE_BYTES) -> tuple[FileState | None, bytes | None]:
    """What lies beyond a symlink is not at this place. Pipes, sockets and devices count as nothing."""
    parent, name = os.path.split(place)
    try:
        with open_folder(parent) as folder:
            status = os.lstat(name, dir_fd=folder)
            if has_content(status):
                return read(folder, name, status) if status.st_size <= limit else (unread(status), None)
            return FileState(status.st_mode) if stat.S_ISDIR(status.st_mode) else None, None
    except OSError as error:
        return None if is_absence(error) else FileState(stat.S_IFREG, "unknown", stored=False), None


def is_absence(error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
