"""Sharing what Go has downloaded and built."""

import os

from jumar.workspace.caches.mirror import Way
from jumar.workspace.caches.seeds import PROGRAMS, PYTHON, Seeds, read_text

_MANIFESTS = ("go.mod", "go.sum", "go.work")


def share_go(seeds: Seeds) -> dict[str, str]:
    saved = read_text(seeds.place("GOENV", f"{seeds.config}/go/env"))
    settings = dict(line.split("=", 1) for line in saved.splitlines() if "=" in line)
    settings |= {name: value for name, value in seeds.env.items() if name.startswith("GO") and value}
    search_path = settings.get("GOPATH") or f"{seeds.home}/go"
    first = search_path.split(":")[0]
    variables = _share_modules(seeds, settings.get("GOMODCACHE") or f"{first}/pkg/mod")
    if settings.get("GO111MODULE") == "off":  # imports are then found in GOPATH itself
        variables |= {"GOPATH": search_path, "GOBIN": f"{seeds.cache}/go/bin"}
    # Makefiles run tools from `$(go env GOPATH)/bin`.
    seeds.sow(f"{first}/bin", "go/bin", _MANIFESTS, lambda _: "link")
    if not settings.get("GOCACHEPROG"):
        variables |= _share_builds(seeds, settings.get("GOCACHE") or f"{seeds.native}/go-build")
    return variables


def _share_modules(seeds: Seeds, modules: str) -> dict[str, str]:
    """Only the archives. Go unpacks those that it needs."""

    def choose(path: tuple[str, ...]) -> Way:
        rewritten = path[-2:] == ("@v", "list") or path[-1].endswith((".lock", ".partial", ".tmp"))
        return "skip" if rewritten or path[:2] != ("cache", "download")[: len(path)] else "mirror"

    downloads = f"{modules}/cache/download"
    # A package's build is cached under the path of its source.
    if seeds.can_substitute(modules) and seeds.manifests(*_MANIFESTS):
        seeds.substitute(modules, "go-modules", _MANIFESTS, choose, downloads)
        return {"GOMODCACHE": modules}
    seeds.sow(modules, "go/pkg/mod", _MANIFESTS, choose, downloads)
    return {}


def _share_builds(seeds: Seeds, builds: str) -> dict[str, str]:
    """Go 1.24 and later ask a program for cached builds. Linking them in would take too long."""
    words = [*PYTHON, f"{PROGRAMS}/go_cache.py", f"{seeds.cache}/go-build", builds]
    # Go's quoting has no escapes.
    if not os.path.isabs(builds) or not os.path.isdir(builds) or any('"' in word for word in words):
        return {}
    return {"GOCACHEPROG": " ".join(f'"{word}"' for word in words)}
