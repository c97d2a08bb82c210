"""Checks for free disk space before a download or a conversion."""

import shutil
from pathlib import Path

from jumar.util.errors import UsageError


def format_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


def require_space(directory: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(nearest_existing(directory)).free
    if free < size:
        raise UsageError(
            f"{purpose} needs {format_size(size)} in {directory}, which has {format_size(free)} free. "
            "Free some space, or move the downloads with HF_HOME and the conversions with JUMAR_HOME."
        )


def nearest_existing(path: Path) -> Path:
    return next(directory for directory in (path, *path.absolute().parents) if directory.exists())
