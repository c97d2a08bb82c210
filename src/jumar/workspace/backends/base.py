"""What a way of confining local commands must provide."""

from pathlib import Path

from jumar.workspace.policy import Policy


class Backend:
    """The base confines nothing: it is the `none` backend."""

    name = "none"
    own_network = False
    """Whether commands have a loopback of their own, apart from the host's."""
    own_tmp = False
    """Whether they have a /tmp of their own."""
    substitutes = False
    """Whether it can show a private folder in the place of another: `Policy.substitutes`."""

    def __init__(self, policy: Policy, scratch: Path) -> None:
        self.policy = policy
        self.scratch = scratch

    def wrapper(self) -> list[str]:
        """The command line that runs what follows it in the sandbox. Raises `SandboxError`."""
        return []

    def shields(self, path: Path) -> bool:
        """Whether the system itself enforces the policy's read-only or hidden rule for this path."""
        return False

    def gaps(self) -> list[str]:
        """What this backend does not enforce on this machine, a sentence each."""
        return ["Nothing is enforced: a command has all your rights."]

    def on_host(self, path: Path) -> Path:
        """Where the harness finds what commands know as `path`."""
        return path
