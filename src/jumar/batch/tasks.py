"""The definition of a batch's task."""

import hashlib
import re

import msgspec
from msgspec import Struct

from jumar.util.text import replace_surrogates

VERSION = 1


class HeldOutTests(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The tests that judge a patch. None of them reaches the agent."""

    files: str = ""
    """A directory whose files are laid over the patched copy."""
    command: str = ""
    patch: str = ""
    """Adds the tests, as SWE-bench's `test_patch` does."""
    tests: tuple[str, ...] = ()
    """The tests that must pass."""


class BatchTask(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One task of a batch: a workspace, an objective and a check."""

    id: str
    workspace: str
    """A directory or, with `commit`, anything that git can fetch from."""
    objective: str = ""
    """Without one, the task is `jumar fix`."""
    commit: str = ""
    setup: str = ""
    check: str = ""
    protect: tuple[str, ...] = ()
    held_out: HeldOutTests | None = None
    tags: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """Paths that are left out of the copy, and that the agent may not read where they are."""
    version: int = VERSION

    @property
    def is_remote(self) -> bool:
        return is_url(self.workspace)

    @property
    def origin(self) -> str:
        """The workspace, without a user or password."""
        return str(replace_surrogates(re.sub(r"(?<=://)[^/]*@", "", self.workspace)))

    @property
    def fingerprint(self) -> str:
        """A hash of what the agent is asked. It omits paths, which may change between runs."""
        asked = (self.objective, self.commit, self.setup, self.check, self.protect)
        return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:16]


def is_url(workspace: str) -> bool:
    return re.match(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:", workspace) is not None
