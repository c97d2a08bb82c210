"""Finding a project's test command."""

import json
import re
import shlex
import sys
from pathlib import PurePosixPath

from jumar.core.errors import ToolError, UsageError
from jumar.core.patterns import PathPatterns
from jumar.core.text import decode
from jumar.core.workspace import Workspace
from jumar.verify.layout import TEST_GLOBS

_BY_MANIFEST = {
    "Cargo.toml": "cargo test --no-fail-fast",
    "go.mod": "go test ./...",
    "pom.xml": "mvn -B -o test",
    "gradlew": "./gradlew --offline cleanTest test",
}
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py")
_PYTEST_SECTION = re.compile(r"(?m)^\[(tool[.:])?pytest\b")
_PYTEST_STYLE = re.compile(
    r"(?m)^(async )?def test|^[ \t]*(import|from) pytest|^class Test\w*(\((object)?\))?:"
)


def find_check(workspace: Workspace) -> str:
    """Only looks: nothing is run before the user has had the chance to say no."""
    tests = PathPatterns(TEST_GLOBS).existing(workspace.root, folders=False)
    python_tests = [
        path for path in tests if re.fullmatch(r"test.*\.py|.*_test\.py", PurePosixPath(path).name)
    ]
    node_tests = [path for path in tests if path.endswith((".js", ".mjs", ".cjs"))]
    script = _npm_test_script(workspace)
    is_python_project = any(_read(workspace, name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    if python_tests and is_python_project:
        return _python_check(workspace, python_tests)
    if script:
        return "npm test"
    for name, command in _BY_MANIFEST.items():
        if _read(workspace, name):
            return command
    if python_tests:
        return _python_check(workspace, python_tests)
    if node_tests:
        return "node --test"
    if re.search(r"(?m)^test\s*:", _read(workspace, "Makefile")):
        return "make test"
    raise UsageError(f"No tests were found in {workspace.root}. Name the command with --check 'CMD'.")


def _npm_test_script(workspace: Workspace) -> bool:
    try:
        script = json.loads(_read(workspace, "package.json") or "{}").get("scripts", {}).get("test")
    except (ValueError, AttributeError, RecursionError) as error:
        raise UsageError(f"package.json cannot be read ({error}). Mend it, or give --check 'CMD'.") from None
    return isinstance(script, str) and "no test specified" not in script


def _python_check(workspace: Workspace, tests: list[str]) -> str:
    own = [
        f"{name}/bin/python" for name in (".venv", "venv") if (workspace.root / name / "bin/python").exists()
    ]
    active = ["python"] if "VIRTUAL_ENV" in workspace.environment and workspace.which("python") else []
    usual = [name for name in ("python", "python3") if workspace.which(name)]
    python = shlex.quote([*own, *active, *usual, sys.executable][0])
    settings = "\n".join(_read(workspace, name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    is_set_up = _PYTEST_SECTION.search(settings) or any(
        (workspace.root / name).exists() for name in _PYTEST_FILES
    )
    if (workspace.root / "manage.py").exists() and not is_set_up and "pytest" not in settings:
        return f"{python} manage.py test"
    # Or the tests would find no package, or an installed release of it that no change reaches.
    if any(workspace.root.glob("src/*/__init__.py")) and not (workspace.root / "src/__init__.py").exists():
        python = f"PYTHONPATH=src:$PYTHONPATH {python}"
    if is_set_up or any(_PYTEST_STYLE.search(_read(workspace, path)) for path in tests):
        return f"{python} -m pytest -q"
    # unittest needs no install, but only looks into packages, and only for test*.py.
    folders = {PurePosixPath(path).parent for path in tests}
    names = [PurePosixPath(path).name for path in tests]
    pattern = "" if all(name.startswith("test") for name in names) else " -p '*test*.py'"
    below = [place for folder in folders for place in (folder, *folder.parents) if place.name]
    if all((workspace.root / place / "__init__.py").exists() for place in below):
        return f"{python} -m unittest{pattern and ' discover' + pattern}"
    if len(folders) == 1:
        return f"{python} -m unittest discover -s {shlex.quote(str(folders.pop()))}{pattern}"
    return f"{python} -m pytest -q"


def _read(workspace: Workspace, name: str) -> str:
    try:
        with workspace.open(workspace.resolve(name)) as file:
            return decode(file.read(1 << 20))
    except (OSError, ToolError):
        return ""
