"""A built wheel holds all that a run needs."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jumar


def test_the_wheel_holds_every_file_of_the_package(tmp_path, pytestconfig):
    source = tmp_path / "source"
    shutil.copytree(
        pytestconfig.rootpath / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(pytestconfig.rootpath / name, source)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("jumar/")}
    package = Path(jumar.__file__).parent
    files = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert packed == {str(path.relative_to(package.parent)) for path in files}
