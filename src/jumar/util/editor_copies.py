"""Recognises the backup and swap files that editors keep beside a file."""

_SUFFIXES = ("~", ".bak", ".orig", ".save", ".tmp", ".swp", ".swo", "#")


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
