"""Makes the user's Cargo downloads available in the sandbox."""

import contextlib
import os
import re

from jumar.workspace.caches.private_cache import MirrorAction, PrivateCache, read_text

_MANIFESTS = ("Cargo.toml", "Cargo.lock")


def configure(cache: PrivateCache) -> dict[str, str]:
    home = cache.env_path("CARGO_HOME", f"{cache.home}/.cargo")
    # Cargo also reads .cargo in the project's parents. A config that it read twice would double its lists.
    is_above_project = home.endswith("/.cargo") and f"{cache.root}/".startswith(home.removesuffix(".cargo"))
    locked_crates: set[str] = set()

    def choose(path: tuple[str, ...]) -> MirrorAction:
        match path:
            case ("config" | "config.toml",):
                return "skip" if is_above_project else "link"
            case ("registry", "index", _, ".git", "objects") | ("git", "db", _, "objects"):
                return "borrow"
            case ("registry", "index", _, ".cache", *_):
                # Cargo rewrites these, but all of them would be too much to copy.
                if not locked_crates:
                    text = "".join(map(read_text, cache.manifests("Cargo.lock")))
                    locked_crates.update(["", *re.findall(r'^name = "(.*)"', text.lower(), re.MULTILINE)])
                return "copy" if path[-1] in locked_crates else "mirror"
            case ("registry", "index", *_) | ("git", "db", *_):
                return "copy"
            case ("git", "checkouts", _, _):
                return "link"
            case ("registry" | "git",) | ("registry", "cache", *_) | ("git", "checkouts", *_):
                return "mirror"
        return "skip"

    watched = [f"{home}/{name}" for name in (".global-cache", "registry", "git/db")]
    if not _can_keep_path(cache, home):
        cache.populate(home, "cargo", _MANIFESTS, choose, *watched)
        return {}
    cache.substitute(
        f"{home}/registry", "crates", _MANIFESTS, lambda path: choose(("registry", *path)), *watched
    )
    cache.substitute(f"{home}/git", "cargo-git", _MANIFESTS, lambda path: choose(("git", *path)), *watched)
    return {"CARGO_HOME": home, "CARGO_INSTALL_ROOT": f"{cache.path}/cargo"}


def _can_keep_path(cache: PrivateCache, home: str) -> bool:
    """Whether the cache can keep its path. Cargo rebuilds a dependency whose source path changes."""
    if not cache.can_substitute(f"{home}/registry") or not cache.manifests(*_MANIFESTS):
        return False
    with contextlib.suppress(OSError):
        os.mkdir(f"{home}/git")  # as cargo does on first need; a mount needs a directory to cover
    return cache.can_substitute(f"{home}/git")
