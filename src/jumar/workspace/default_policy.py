"""The rules that every session's policy starts from."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumar.workspace.credentials import SHELL_START_FILES, credential_paths
from jumar.workspace.git_layout import GitLayout
from jumar.workspace.policy import PathAccess

# What would later run outside the sandbox, or widen its rights.
_AGENT_SETTINGS = (
    *(
        f"{folder}/{name}"
        for folder in (".jumar", ".claude")
        for name in ("settings.json", "settings.local.json", "hooks")
    ),
    ".mcp.json",
)
_STARTED_FROM_HOME = (
    *SHELL_START_FILES,
    *(".bash_aliases", ".bash_logout", ".zlogin", ".zlogout", ".config/fish", ".ssh"),
    *(".gitconfig", ".config/git", ".config/autostart", ".config/systemd"),
)


def default_rules(
    root: Path, folders: Sequence[Path], home: Path, environ: Mapping[str, str]
) -> dict[Path, PathAccess]:
    """`folders` are writable beside the root."""
    places = [root, *folders]
    layouts = [GitLayout(place, home) for place in places]
    places += [folder for layout in layouts for folder in layout.folders]
    rules = dict.fromkeys(places, PathAccess.WRITE)
    # Plain strings, since this runs at every start and `Path` is slow.
    controls = {os.path.join(place, name) for place in (root, *folders, home) for name in _AGENT_SETTINGS}
    controls |= {os.path.join(home, name) for name in _STARTED_FROM_HOME}
    controls |= {str(path) for layout in layouts for path in layout.controls}
    writable = tuple(os.path.join(place, "") for place in places)
    # A link is held as a link, and what it points to as well.
    for name in controls | set(map(os.path.realpath, controls)):
        if name.startswith(writable):
            rules.setdefault(Path(name), PathAccess.READ)
    hidden = (
        path
        for path in credential_paths(home, environ)
        if not any(place.is_relative_to(path) for place in places)
    )
    return rules | dict.fromkeys(hidden, PathAccess.HIDDEN)
