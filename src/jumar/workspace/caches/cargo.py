"""Sharing what cargo has downloaded."""

import contextlib
import os
import re

from jumar.workspace.caches.mirror import Way
from jumar.workspace.caches.seeds import Seeds, read_text

_MANIFESTS = ("Cargo.toml", "Cargo.lock")


def share_cargo(seeds: Seeds) -> dict[str, str]:
    home = seeds.place("CARGO_HOME", f"{seeds.home}/.cargo")
    # Cargo also reads the .cargo folders above the project, and would double the lists in one read twice.
    above = home.endswith("/.cargo") and f"{seeds.root}/".startswith(home.removesuffix(".cargo"))
    locked: set[str] = set()

    def choose(path: tuple[str, ...]) -> Way:
        match path:
            case ("config" | "config.toml",):
                return "skip" if above else "link"
            case ("registry", "index", _, ".git", "objects") | ("git", "db", _, "objects"):
                return "borrow"
            case ("registry", "index", _, ".cache", *_):
                # Cargo rewrites these, but all of them would be too much to copy.
                if not locked:
                    text = "".join(map(read_text, seeds.manifests("Cargo.lock")))
                    locked.update(["", *re.findall(r'^name = "(.*)"', text.lower(), re.MULTILINE)])
                return "copy" if path[-1] in locked else "mirror"
            case ("registry", "index", *_) | ("git", "db", *_):
                return "copy"
            case ("git", "checkouts", _, _):
                return "link"
            case ("registry" | "git",) | ("registry", "cache", *_) | ("git", "checkouts", *_):
                return "mirror"
        return "skip"

    signs = [f"{home}/{name}" for name in (".global-cache", "registry", "git/db")]
    if not _can_stay_in_place(seeds, home):
        seeds.sow(home, "cargo", _MANIFESTS, choose, *signs)
        return {}
    seeds.substitute(
        f"{home}/registry", "crates", _MANIFESTS, lambda path: choose(("registry", *path)), *signs
    )
    seeds.substitute(f"{home}/git", "cargo-git", _MANIFESTS, lambda path: choose(("git", *path)), *signs)
    return {"CARGO_HOME": home, "CARGO_INSTALL_ROOT": f"{seeds.cache}/cargo"}


def _can_stay_in_place(seeds: Seeds, home: str) -> bool:
    """Cargo builds a dependency again when the path of its source changes."""
    if not seeds.can_substitute(f"{home}/registry") or not seeds.manifests(*_MANIFESTS):
        return False
    with contextlib.suppress(OSError):
        os.mkdir(f"{home}/git")  # as cargo does on first need; a mount needs a folder to cover
    return seeds.can_substitute(f"{home}/git")
