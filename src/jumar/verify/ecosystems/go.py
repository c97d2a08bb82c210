"""Go: `go test`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from jumar.verify.ecosystems.base import Candidate, Ecosystem, Launch, OutputReader, Strength
from jumar.verify.ecosystems.project import Project
from jumar.verify.runners import go
from jumar.verify.runners.untrusted import read_beneath


def _detect(project: Project) -> Iterator[Candidate]:
    if project.read("go.mod"):
        yield Candidate("go test ./...", "go.mod", Strength.DECLARED)


def _instrument(launch: Launch) -> dict[str, str]:
    flags = launch.environ.get("GOFLAGS") or _saved_go_flags(launch.environ)
    # Only `go test` knows this spelling. -v and -json would change what `go build` and `go list` print.
    return {"GOFLAGS": f"{flags} -test.v=true".strip()}


def _saved_go_flags(environ: Mapping[str, str]) -> str:
    """What `go env -w GOFLAGS=...` saved, which the variable would hide."""
    home = Path(environ.get("HOME", "/"))
    folders = (Path(environ.get("XDG_CONFIG_HOME") or home / ".config"), home / "Library/Application Support")
    for file in [Path(environ["GOENV"])] if environ.get("GOENV") else [path / "go/env" for path in folders]:
        if saved := re.search(rb"^GOFLAGS=(.*)", read_beneath(file.parent, Path(file.name)), re.MULTILINE):
            return os.fsdecode(saved[1]).strip()
    return ""


ECOSYSTEM = Ecosystem(
    name="go",
    suffixes=(".go",),
    detect=_detect,
    test_globs=("*_test.go",),
    setup_globs=("go.work",),
    instrument=_instrument,
    readers=(OutputReader(go.SIGN, go.read, manifest="go.mod"),),
)
