"""Sharing the environments that Poetry, Hatch and PDM keep for a project, outside it.

Each tool names them by a hash of the project's path, so no file of the project can claim another's.
They are writable, as a `.venv` in the project is.
"""

import base64
import contextlib
import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jumar.workspace.caches.mirror import Way
from jumar.workspace.caches.seeds import Seeds, read_text
from jumar.workspace.policy import PathAccess, real_path

_MANIFESTS = ("pyproject.toml", "hatch.toml")


def share_python(seeds: Seeds) -> dict[str, str]:
    variables = {"UV_LINK_MODE": "copy"}  # the cache is another mount, so hard links fail with a warning
    if not os.path.isdir(seeds.place("UV_PYTHON_INSTALL_DIR", f"{seeds.data}/uv/python")):
        variables["UV_PYTHON_INSTALL_DIR"] = f"{seeds.cache}/uv-python"
    projects = {os.path.dirname(path) for path in seeds.manifests(*_MANIFESTS)}
    if projects:
        variables |= _share_poetry(seeds, projects) | _share_hatch(seeds, projects)
        _share_pdm(seeds, projects)
    return variables


def _share_poetry(seeds: Seeds, projects: set[str]) -> dict[str, str]:
    config = seeds.place("POETRY_CONFIG_DIR", _native(seeds, seeds.config, "pypoetry")) + "/config.toml"
    cache = seeds.place(
        "POETRY_CACHE_DIR", _setting(seeds, config, "cache-dir") or f"{seeds.native}/pypoetry"
    )
    configured = _setting(seeds, config, "virtualenvs.path").replace("{cache-dir}", cache)
    theirs = seeds.place("POETRY_VIRTUALENVS_PATH", configured or f"{cache}/virtualenvs")
    if _open_own(seeds, theirs, "*-{}-py*", projects, "sha256"):
        return {"POETRY_VIRTUALENVS_PATH": theirs}

    def choose(path: tuple[str, ...]) -> Way:
        return "copy" if path == ("envs.toml",) else "link"

    # A new environment is made in the private cache. Those of projects deeper down can still be read.
    seeds.sow(theirs, "poetry/virtualenvs", _MANIFESTS, choose)
    if configured or "POETRY_VIRTUALENVS_PATH" in seeds.env:
        return {"POETRY_VIRTUALENVS_PATH": f"{seeds.cache}/poetry/virtualenvs"}
    return {}


def _share_hatch(seeds: Seeds, projects: set[str]) -> dict[str, str]:
    config = seeds.place("HATCH_CONFIG", _native(seeds, seeds.config, "hatch") + "/config.toml")
    variables = {"HATCH_CACHE_DIR": f"{seeds.cache}/hatch/cache"}
    if not os.path.isfile(config):  # Hatch stops if it cannot make one
        variables["HATCH_CONFIG"] = str(Path(__file__).parents[1] / "empty")
    usual = _setting(seeds, config, "dirs.data") or _native(seeds, seeds.data, "hatch")
    data = seeds.place("HATCH_DATA_DIR", usual)
    found = _open_own(seeds, data, "env/virtual/*/{}", projects, "sha256")
    found |= _open_own(seeds, data, "env/.metadata/{}", projects, "sha256")
    if not found:
        variables["HATCH_DATA_DIR"] = f"{seeds.cache}/hatch/data"
    return variables


def _share_pdm(seeds: Seeds, projects: set[str]) -> None:
    config = seeds.place("PDM_CONFIG_FILE", _native(seeds, seeds.config, "pdm") + "/config.toml")
    theirs = _setting(seeds, config, "venv.location") or _native(seeds, seeds.data, "pdm") + "/venvs"
    _open_own(seeds, theirs, "*-{}-*", projects, "md5")


def _open_own(seeds: Seeds, folder: str, pattern: str, projects: Iterable[str], algorithm: str) -> bool:
    """Make writable what `pattern` matches in `folder`, with a project's hash in it. Says if any does."""
    if not os.path.isdir(folder):
        return False
    import hashlib

    found, policy = False, seeds.policy
    for project in projects:
        digest = hashlib.new(algorithm, os.fsencode(project), usedforsecurity=False).digest()
        name = base64.urlsafe_b64encode(digest)[:8].decode()
        for match in glob.glob(pattern.format(name), root_dir=folder):
            found, path = True, real_path(Path(folder)) / match
            holds_jumar = real_path(Path(sys.prefix)).is_relative_to(path)
            plain = (
                real_path(path) == path
                and policy.access(path) is PathAccess.READ
                and path not in policy.rules
            )
            if plain and not holds_jumar and policy.access(Path(project)) is PathAccess.WRITE:
                seeds.rules[path] = PathAccess.WRITE
    return found


def _native(seeds: Seeds, xdg_folder: str, tool: str) -> str:
    if sys.platform == "darwin":
        return f"{seeds.home}/Library/Application Support/{tool}"
    return f"{xdg_folder}/{tool}"


def _setting(seeds: Seeds, config: str, key: str) -> str:
    """A path from one of the user's TOML files, or nothing."""
    text = read_text(config)
    if key.rpartition(".")[2] not in text:
        return ""
    import tomllib

    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
        value: Any = tomllib.loads(text.removeprefix("\ufeff"))
        for name in key.split("."):
            value = value[name]
        return seeds.expand_home(value) if isinstance(value, str) else ""
    return ""
