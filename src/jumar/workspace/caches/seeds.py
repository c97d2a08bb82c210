"""Which of the user's caches a project needs, and when to look at them again."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path

from jumar.core.types.progress import Emit, WarningMessage
from jumar.workspace.caches.mirror import Choose, enter, mirror
from jumar.workspace.policy import ORIGINALS, PathAccess, Policy, real_path

_FRESH_SECONDS = 3600
SUBSTITUTES = "substitutes"
"""The folder of the private cache that holds what is mounted in the place of the user's own caches."""
PROGRAMS = Path(__file__).with_name("programs")
"""What runs inside the sandbox, on the standard library alone."""
PYTHON = (os.path.realpath(sys.executable), "-ISB")


class Seeds:
    """Fills the private cache from the user's, and gathers the rules and substitutes that go with it."""

    def __init__(
        self, cache: str, policy: Policy, env: Mapping[str, str], show: Emit, substitutes: bool
    ) -> None:
        self.cache, self.root, self.env, self._show = cache, str(policy.root), env, show
        self.policy, self._backend_substitutes = policy, substitutes
        self.rules: dict[Path, PathAccess] = {}
        self.substitutes: dict[Path, Path] = {}
        self.home = env.get("HOME") or os.path.expanduser("~")
        mac = os.uname().sysname == "Darwin"
        self.xdg = self.place("XDG_CACHE_HOME", f"{self.home}/.cache")
        self.native = f"{self.home}/Library/Caches" if mac else self.xdg
        self.config = self.place("XDG_CONFIG_HOME", f"{self.home}/.config")
        self.data = self.place("XDG_DATA_HOME", f"{self.home}/.local/share")

    def place(self, variable: str, usual: str) -> str:
        chosen = self.env.get(variable, "")
        return chosen.rstrip("/") if chosen.startswith("/") else usual

    def expand_home(self, path: str) -> str:
        return self.home + path[1:] if path.startswith("~/") else path

    def manifests(self, *names: str) -> list[str]:
        paths = (f"{folder}/{name}" for folder in self._folders for name in names)
        return [path for path in paths if os.access(path, os.F_OK)]

    @cached_property
    def _folders(self) -> list[str]:
        """The root, what lies above it in its repository, and its own folders, as in `backend/go.mod`."""
        folders = [self.root]
        while not os.access(f"{folders[-1]}/.git", os.F_OK) and folders[-1] not in ("/", "", self.home):
            folders.append(os.path.dirname(folders[-1]))
        with contextlib.suppress(OSError), os.scandir(self.root) as entries:
            inner = (entry for entry in islice(entries, 200) if entry.is_dir(follow_symlinks=False))
            folders += islice((entry.path for entry in inner if entry.name[0] != "."), 24)
        return folders

    def can_substitute(self, source: str) -> bool:
        if not self._backend_substitutes or not os.path.isdir(source):
            return False
        return self.policy.can_substitute(real_path(Path(source)))

    def substitute(
        self, source: str, name: str, manifests: tuple[str, ...], choose: Choose, *signs: str
    ) -> None:
        """Like `sow`, into a folder that commands see at `source`. Ask `can_substitute` first.

        It is for tools whose earlier work counts only while their cache has the same path.
        """
        place, original = f"{SUBSTITUTES}/{name}", real_path(Path(source))
        if self.sow(str(original), place, manifests, choose, *signs):
            self.substitutes[original] = Path(self.cache, place)

    @contextlib.contextmanager
    def enter(self, place: str) -> Iterator[int]:
        """Open a folder of the private cache, making it if need be, and following no link."""
        os.makedirs(self.cache, mode=0o700, exist_ok=True)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(enter(None, self.cache))
            for name in filter(None, place.split("/")):
                folder = stack.enter_context(enter(folder, name))
            yield folder

    def sow(self, source: str, place: str, manifests: tuple[str, ...], choose: Choose, *signs: str) -> bool:
        """Bring `place` up to date with `source`, if the project has a manifest. Says whether it has.

        A walk is skipped for an hour, unless a manifest, `source` or one of the `signs` has changed.
        """
        # A link's text is the one thing that can be read with no risk of following or blocking.
        mark, last = ".seeded-" + place.replace("/", "-"), None
        with contextlib.suppress(OSError):
            last = os.readlink(f"{self.cache}/{mark}")
        if (last is None and not os.access(source, os.F_OK)) or source.startswith(self.cache + "/"):
            return False
        if not (found := self.manifests(*manifests)):
            return False
        stamp = f"{time.time() // _FRESH_SECONDS}-{sum(map(_changed, [source, *signs, *found]))}"
        if stamp != last:
            prefix = ORIGINALS if place.startswith(f"{SUBSTITUTES}/") else ""
            try:
                with self.enter("") as top, self.enter(place) as target:
                    mirror(source, target, choose, (), prefix)
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(mark, dir_fd=top)
                    with contextlib.suppress(FileExistsError):
                        os.symlink(stamp, mark, dir_fd=top)
            except OSError as error:
                fault = f"{source} cannot be shared with the sandbox: {error.strerror}"
                self._show(
                    WarningMessage(f"{fault}. Its packages may be fetched again. Try removing {self.cache}.")
                )
        return True


def _changed(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def read_text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return (file.read(2**22) or b"").decode(errors="replace")
    return ""
