"""The interface of a local sandbox backend."""

from pathlib import Path

from jumar.workspace.policy import SandboxPolicy


class SandboxBackend:
    """Translates a policy into an OS sandbox. This base class confines nothing: it is the `none` backend."""

    name = "none"
    own_network = False
    """Whether commands have their own loopback, separate from the host's."""
    own_tmp = False
    """Whether commands have their own /tmp."""
    substitutes = False
    """Whether it can mount a private directory over another, for `SandboxPolicy.substitutes`."""

    def __init__(self, policy: SandboxPolicy, scratch: Path) -> None:
        self.policy = policy
        self.scratch = scratch

    def argv_prefix(self) -> list[str]:
        """Return the argv prefix that runs a program in the sandbox. Raises `SandboxError`."""
        return []

    def enforces(self, path: Path) -> bool:
        """Whether the OS itself enforces the policy's read-only or hidden rule for this path."""
        return False

    def gaps(self) -> list[str]:
        """Return what this backend does not enforce on this machine, one sentence each."""
        return ["Nothing is enforced: a command has all your rights."]

    def host_path(self, path: Path) -> Path:
        """Translate a path as commands see it into the path on the host."""
        return path
