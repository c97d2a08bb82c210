"""What the launcher is to enforce, and its form as arguments."""

import os

HIDDEN, READ, WRITE = "HIDDEN", "READ", "WRITE"

# How connect() is confined, best first.
ON_BEHALF = "on-behalf"  # the launcher judges the address, and connects the caller's socket itself
CHECKED = "checked"  # the launcher judges the address, and lets the call go on
PORTS = "ports"  # Landlock's port rules alone
MODES = (ON_BEHALF, CHECKED, PORTS)


class Plan:
    def __init__(self, abi: int, mode: str, ports: list[int], rules: dict[str, str]) -> None:
        self.abi = abi
        self.mode = mode
        self.ports = ports
        self.rules = rules

    def words(self) -> list[str]:
        rules = [f"{access}={path}" for path, access in self.rules.items()]
        return [str(self.abi), self.mode, ",".join(map(str, self.ports)), *rules]

    @classmethod
    def parse(cls, words: list[str]) -> "Plan":
        abi, mode, ports, *rules = words
        places = {path: access for access, _, path in (rule.partition("=") for rule in rules)}
        return cls(int(abi), mode, [int(port) for port in ports.split(",") if port], places)

    def access(self, path: str) -> str:
        return next((self.rules[place] for place in lineage(path) if place in self.rules), READ)


def lineage(path: str) -> list[str]:
    """The path, then each folder above it."""
    places = [path]
    while (parent := os.path.dirname(places[-1])) != places[-1]:
        places.append(parent)
    return places
