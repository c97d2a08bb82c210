"""Watches files for changes with Linux's inotify."""

import ctypes
import errno
import os
import select
import struct
from collections.abc import Iterator

_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x400, 0x800
_UNMOUNT, _OVERFLOW, _IGNORED = 0x2000, 0x4000, 0x8000
_DONT_FOLLOW, _EXCL_UNLINK, _IS_DIR = 0x2000000, 0x4000000, 0x40000000
_GONE = _MOVED_FROM | _DELETE | _DELETE_SELF | _MOVE_SELF
_REPLACED = _GONE | _MOVED_TO | _CREATE | _IGNORED
# A write through mmap has no event of its own, but CLOSE_WRITE comes when the mapping ends.
_MASK = _MODIFY | _ATTRIB | _CLOSE_WRITE | _GONE | _MOVED_TO | _CREATE | _DONT_FOLLOW | _EXCL_UNLINK
_EVENT = struct.Struct("iIII")
_MAX_READS = 64
_MAX_OPEN_FILES = 32

# On other file systems, such as NFS, 9p or FUSE, files can change without this kernel noticing.
_LOCAL_FILE_SYSTEMS = {
    0xEF53: "ext4",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0x2FC12FC1: "zfs",
    0xF2F52010: "f2fs",
    0xCA451A4E: "bcachefs",
    0x01021994: "tmpfs",
    0x858458F6: "ramfs",
    0x794C7630: "overlay",
    0xF15F: "ecryptfs",
}


class CannotWatch(Exception):
    """inotify cannot be relied on here. The message says why."""


class InotifyWatcher:
    """Collects the paths that changed, and is drained synchronously before each snapshot."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            code = ctypes.get_errno()
            limit = "fs.inotify.max_user_instances is reached"
            raise CannotWatch(limit if code == errno.EMFILE else f"inotify: {os.strerror(code)}")
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)
        self._watches: dict[str, int] = {}
        self._paths: dict[int, set[str]] = {}
        self._local_devices: set[int] = set()
        self.open_files: dict[str, None] = {}
        """Files that were written and not yet closed, which may be mapped into memory."""

    def add(self, path: str, abs_path: str, device: int) -> None:
        """Watch a directory, or a file that has several hard links."""
        name = os.fsencode(abs_path)
        if device not in self._local_devices:
            status = (ctypes.c_ulong * 32)()
            if self._libc.statfs(name, status) == 0:
                if status[0] & 0xFFFFFFFF not in _LOCAL_FILE_SYSTEMS:
                    raise CannotWatch("the file system may not report every change")
                self._local_devices.add(device)
        watch = self._libc.inotify_add_watch(self._fd, name, _MASK)
        if watch < 0:
            code = ctypes.get_errno()
            if code not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
                limit = "fs.inotify.max_user_watches is reached"
                raise CannotWatch(limit if code == errno.ENOSPC else f"inotify: {os.strerror(code)}")
        elif self._watches.get(path) != watch:
            self.remove(path)
            self._watches[path] = watch
            self._paths.setdefault(watch, set()).add(path)

    def remove(self, path: str) -> None:
        if (watch := self._watches.pop(path, None)) is not None:
            self._paths[watch].discard(path)
            if not self._paths[watch]:
                del self._paths[watch]
                self._libc.inotify_rm_watch(self._fd, watch)

    def is_same_file(self, path: str, other: str) -> bool:
        return self._watches.get(path) == self._watches.get(other)

    def has_events(self) -> bool:
        return bool(self._poll.poll(0))

    def drain(self) -> tuple[dict[str, bool], bool]:
        """Return the changed paths, and False if events were lost.

        A path maps to True if it may have been created, removed or replaced, and not only modified.
        """
        touched: dict[str, bool] = {}
        complete = True
        for watch, mask, name in self._events():
            if mask & (_OVERFLOW | _UNMOUNT):
                complete = False
            for watched in self._paths.get(watch, ()):
                path = os.path.join(watched, name) if name else watched
                touched[path] = touched.get(path, False) or bool(mask & _REPLACED)
                if mask & (_CLOSE_WRITE | _GONE):
                    self.open_files.pop(path, None)
                elif mask & _MODIFY and not mask & _IS_DIR:
                    self.open_files[path] = None
        self.open_files = dict.fromkeys(list(self.open_files)[-_MAX_OPEN_FILES:])
        return touched, complete

    def close(self) -> None:
        os.close(self._fd)

    def _events(self) -> Iterator[tuple[int, int, str]]:
        for _ in range(_MAX_READS):
            try:
                data = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
        yield -1, _OVERFLOW, ""  # Events arrive as fast as they are read.
