"""Builds the environment under which an unchanged check command yields per-test results."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ecosystems.base import CheckLaunch
from jumar.verify.probes import PROBES, prepend
from jumar.verify.untrusted_files import read_beneath

_PYTHONS = ("python", "python3", *(f"python3.{minor}" for minor in range(8, 20)))
_SHIMMED = (*_PYTHONS, "pytest", "coverage", "node")
_SETS_PROBE_VARIABLE = re.compile(rb"\b(?:PYTHONPATH|NODE_OPTIONS)\s*:?=")
_QUOTED_OR_PYTHONPATH = re.compile(
    r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?P<assignment>(?<![^\s;&|(])PYTHONPATH=(?=\S))"""
)
_TASK_FILES = ("Makefile", "makefile", "GNUmakefile", "justfile", "package.json")


def instrument(command: str, root: Path, scratch: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Put the probes into `scratch`, and return the variables to add to `environ`."""
    launch = CheckLaunch(command, root, scratch, environ)
    extra = {"JUMAR_TEST_RECORDS": str(scratch)}
    for ecosystem in ECOSYSTEMS:
        if ecosystem.instrument:
            extra.update(ecosystem.instrument(launch))
    if environ.get("PATH") and _replaces_probe_variables(command, root):
        _write_shims(scratch / "bin", environ["PATH"])
        extra["PATH"] = prepend(str(scratch / "bin"), environ["PATH"], os.pathsep)
        # For a pytest that no shim reaches. The probe takes it out again.
        extra["JUMAR_PYTEST_FALLBACK"] = "-vv"
        extra["PYTEST_ADDOPTS"] = prepend("-vv", environ.get("PYTEST_ADDOPTS"), " ")
    return extra


def keep_probes(command: str) -> str:
    """Add the probe to each PYTHONPATH that the command sets. No shim catches a Python run by its path."""

    def with_probe(match: re.Match[str]) -> str:
        return f'{match[0]}"$JUMAR_TEST_RECORDS/python":' if match["assignment"] else match[0]

    return _QUOTED_OR_PYTHONPATH.sub(with_probe, command)


def _replaces_probe_variables(command: str, root: Path) -> bool:
    """Whether the command, a script that it names or a task file sets PYTHONPATH or NODE_OPTIONS."""
    words = re.findall(r"[\w./-]+", command)[:50]
    files = {*words, *(f"{directory}/{name}" for directory in (".", *words) for name in _TASK_FILES)}
    texts = (read_beneath(root, file) for file in files)
    return any(map(_SETS_PROBE_VARIABLE.search, (command.encode(errors="replace"), *texts)))


def _write_shims(directory: Path, search_path: str) -> None:
    directory.mkdir()
    for name in _SHIMMED:
        # A shim for a missing program would fool a script that looks for one.
        if shutil.which(name, path=search_path):
            shutil.copyfile(PROBES / "shim.sh", directory / name)
            (directory / name).chmod(0o755)
