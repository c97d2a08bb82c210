"""Makes the user's Go modules and build cache available in the sandbox."""

import os

from jumar.workspace.caches.private_cache import PROGRAMS, PYTHON, MirrorAction, PrivateCache, read_text

_MANIFESTS = ("go.mod", "go.sum", "go.work")


def configure(cache: PrivateCache) -> dict[str, str]:
    saved = read_text(cache.env_path("GOENV", f"{cache.xdg_config}/go/env"))
    settings = dict(line.split("=", 1) for line in saved.splitlines() if "=" in line)
    settings |= {name: value for name, value in cache.env.items() if name.startswith("GO") and value}
    search_path = settings.get("GOPATH") or f"{cache.home}/go"
    first = search_path.split(":")[0]
    variables = _configure_modules(cache, settings.get("GOMODCACHE") or f"{first}/pkg/mod")
    if settings.get("GO111MODULE") == "off":  # imports are then found in GOPATH itself
        variables |= {"GOPATH": search_path, "GOBIN": f"{cache.path}/go/bin"}
    # Makefiles run tools from `$(go env GOPATH)/bin`.
    cache.populate(f"{first}/bin", "go/bin", _MANIFESTS, lambda _: "link")
    if not settings.get("GOCACHEPROG"):
        variables |= _configure_builds(cache, settings.get("GOCACHE") or f"{cache.os_cache}/go-build")
    return variables


def _configure_modules(cache: PrivateCache, modules: str) -> dict[str, str]:
    """Link only the module archives. Go unpacks those that it needs."""

    def choose(path: tuple[str, ...]) -> MirrorAction:
        rewritten = path[-2:] == ("@v", "list") or path[-1].endswith((".lock", ".partial", ".tmp"))
        return "skip" if rewritten or path[:2] != ("cache", "download")[: len(path)] else "mirror"

    downloads = f"{modules}/cache/download"
    # A package's build is cached under the path of its source.
    if cache.can_substitute(modules) and cache.manifests(*_MANIFESTS):
        cache.substitute(modules, "go-modules", _MANIFESTS, choose, downloads)
        return {"GOMODCACHE": modules}
    cache.populate(modules, "go/pkg/mod", _MANIFESTS, choose, downloads)
    return {}


def _configure_builds(cache: PrivateCache, builds: str) -> dict[str, str]:
    """Serve cached builds through a program (Go 1.24 and later). Linking them would take too long."""
    argv = [*PYTHON, f"{PROGRAMS}/go_cache.py", f"{cache.path}/go-build", builds]
    # Go's quoting has no escapes.
    if not os.path.isabs(builds) or not os.path.isdir(builds) or any('"' in arg for arg in argv):
        return {}
    return {"GOCACHEPROG": " ".join(f'"{arg}"' for arg in argv)}
