"""What the launcher must enforce, and its encoding as command-line arguments."""

import os

HIDDEN, READ, WRITE = "HIDDEN", "READ", "WRITE"

# How connect() is confined, best first.
ON_BEHALF = "on-behalf"  # the launcher checks the address, and connects the caller's socket itself
CHECKED = "checked"  # the launcher checks the address, and lets the call continue
PORTS = "ports"  # Landlock's port rules alone
MODES = (ON_BEHALF, CHECKED, PORTS)


class LaunchPlan:
    """The Landlock ABI to use, the connect() mode, the granted ports, and the access to each path."""

    def __init__(self, abi: int, mode: str, ports: list[int], rules: dict[str, str]) -> None:
        self.abi = abi
        self.mode = mode
        self.ports = ports
        self.rules = rules

    def to_args(self) -> list[str]:
        rules = [f"{access}={path}" for path, access in self.rules.items()]
        return [str(self.abi), self.mode, ",".join(map(str, self.ports)), *rules]

    @classmethod
    def parse(cls, args: list[str]) -> "LaunchPlan":
        abi, mode, ports, *rules = args
        paths = {path: access for access, _, path in (rule.partition("=") for rule in rules)}
        return cls(int(abi), mode, [int(port) for port in ports.split(",") if port], paths)

    def access(self, path: str) -> str:
        return next((self.rules[each] for each in path_and_parents(path) if each in self.rules), READ)


def path_and_parents(path: str) -> list[str]:
    """Return the path, then each of its parents."""
    paths = [path]
    while (parent := os.path.dirname(paths[-1])) != paths[-1]:
        paths.append(parent)
    return paths
