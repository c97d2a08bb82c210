"""Recognises the backup and swap files that editors keep beside a file."""

import re

_SUFFIXES = ("~", ".bak", ".orig", ".save", ".tmp", ".swp", ".swo", "#", "___jb_tmp___", "___jb_old___")
_DRAFT = r"sed[A-Za-z0-9]{6}|\.goutputstream-\w{6}"


def is_draft(name: str) -> bool:
    """Whether sed or a GNOME editor may be about to rename this file over another, which could be any."""
    return name.startswith(("sed", ".gout")) and bool(re.fullmatch(_DRAFT, name))


def original_paths(path: str) -> list[str]:
    """Return the paths that this one may be an editor's copy of, judging by its name."""
    if not path.endswith(_SUFFIXES):
        return []
    directory, slash, name = path.rpartition("/")
    suffix = next(filter(name.endswith, _SUFFIXES))
    names = [name.removesuffix(suffix)]
    if suffix == "#":
        names = [names[0].removeprefix("#")]
    elif suffix in (".swp", ".swo"):
        names.append(names[0].removeprefix("."))  # Vim adds a dot, unless the name has one
    return [directory + slash + name for name in names if name.strip(".")]
