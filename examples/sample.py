"""The project that the examples work on: a BankAccount class with two bugs, and five tests."""

import shutil
from importlib.resources import files
from pathlib import Path


def make_workspace() -> None:
    """Copy it to ./workspace, unless that is there. Remove the directory to start again."""
    if not Path("workspace").exists():
        source = str(files("jumar") / "examples" / "bank_account")
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, "workspace", ignore=skip, copy_function=shutil.copyfile)
