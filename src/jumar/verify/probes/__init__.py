"""Probes run inside the user's test runner and record each result. jumar copies them, never imports them."""

import shutil
from pathlib import Path

PROBES = Path(__file__).parent


def copy_probes(language: str, target: Path) -> Path:
    """Copy one language's probes to a new directory that the sandbox can read, and return it."""
    shutil.copytree(PROBES / language, target, ignore=shutil.ignore_patterns("__pycache__"))
    return target


def prepend(value: str, existing: str | None, separator: str) -> str:
    """Return a list variable such as PYTHONPATH, with one more value at its front."""
    return f"{value}{separator}{existing}" if existing else value
