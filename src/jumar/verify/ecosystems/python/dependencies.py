"""Reads which packages a project says it needs, and how it says to install them."""

import ast
import re
import shlex
from collections.abc import Iterator

from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.python.declaration import read_ini, read_toml, strings, table
from jumar.verify.ecosystems.python.interpreter import Interpreter
from jumar.verify.ecosystems.python.nox import parse_python

_REQUIREMENTS_FILE = re.compile(r"([^/]+/)?([^/]*require[^/]*|requirements/[^/]+)\.(txt|in)")
_FOR_TESTS = ("test", "tests", "testing", "dev")
# Well-known modules that their package's name does not give away.
_PACKAGES = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv_python",
    "openssl": "pyopenssl",
    "pil": "pillow",
    "pkg_resources": "setuptools",
    "rest_framework": "djangorestframework",
    "sklearn": "scikit_learn",
    "xdist": "pytest_xdist",
}


def package_of(module: str, project: ProjectView) -> str | None:
    """Return the declared dependency that provides a top-level module."""
    name = module.lower()
    spellings = [name, _PACKAGES.get(name), f"py{name}", f"python_{name}", f"django_{name}", f"{name}_binary"]
    declared = {_name(requirement) for requirement in _requirements(project)}
    return next((each.replace("_", "-") for each in spellings if each and each in declared), None)


def _name(requirement: str) -> str:
    # tox may put a condition first.
    name = re.match(r"\s*(?:[\w!,{}-]+:\s+)?([\w.-]*)", requirement)
    return re.sub(r"[-.]", "_", name[1].lower()) if name else ""


def _requirements(project: ProjectView) -> Iterator[str]:
    for path in _requirement_files(project):
        yield from project.read(path).splitlines()
    for lock in ("poetry.lock", "uv.lock", "pdm.lock"):
        yield from re.findall(r'(?m)^name = "(.+)"', project.read(lock))
    for file in ("pyproject.toml", "hatch.toml", "tox.toml", "Pipfile"):
        yield from _in_toml(read_toml(project.read(file)), is_listing=False, depth=0)
    for file in ("setup.cfg", "tox.ini"):
        for title, section in read_ini(project.read(file)).items():
            for key, text in section.items():
                if re.search("require|deps", f"{title} {key}"):
                    yield from text.splitlines()
    for node in ast.walk(parse_python(project.read("setup.py"))):
        match node:
            case ast.keyword(str(name), value) | ast.Assign([ast.Name(name)], value):
                if "requ" in name.lower():
                    yield from strings([getattr(each, "value", None) for each in ast.walk(value)])


def _in_toml(value: object, *, is_listing: bool, depth: int) -> Iterator[str]:
    if is_listing:
        yield from strings(value)
    for key, inner in table(value).items() if depth < 8 else ():
        if is_listing and not isinstance(inner, list):  # Poetry's name = "version"
            yield key
        lists = bool(re.search(r"dependenc|^deps$|^dev-packages$", key)) or (key == "packages" and depth == 0)
        yield from _in_toml(inner, is_listing=is_listing or lists, depth=depth + 1)


def _requirement_files(project: ProjectView) -> list[str]:
    return [path for path in project.files if _REQUIREMENTS_FILE.fullmatch(path)][:50]


def install_command(project: ProjectView, python: Interpreter, package: str = "") -> str:
    """Return the command that installs the project with what its tests need, including `package`."""
    settings = read_toml(project.read("pyproject.toml"))
    extras = table(settings, "project", "optional-dependencies")
    extras = extras or table(read_ini(project.read("setup.cfg")), "options.extras_require")
    extra = _group_with(extras, package)
    group = _group_with(table(settings, "dependency-groups"), package)
    if manager := _manager(project, settings):
        options = {"poetry install": ("--extras", "--with"), "uv sync": ("--extra", "--group")}
        extra_option, group_option = options.get(manager, ("-G", "-G"))
        if group and group != "dev":
            return f"{manager} {group_option} {shlex.quote(group)}"
        return f"{manager} {extra_option} {shlex.quote(extra)}" if extra and not group else manager
    words = ["install"]
    if any(map(project.exists, ("setup.py", "setup.cfg"))) or "project" in settings:
        words += ["-e", f".[{extra}]" if extra else "."]
    files = [
        path for path in _requirement_files(project) if _requires(project.read(path).splitlines(), package)
    ]
    if group and not extra:
        words += ["--group", group]
    elif files and not extra:
        words += ["-r", min(files, key=lambda path: ("test" not in path, len(path)))]
    elif package and not extra and not _requires(table(settings, "project").get("dependencies"), package):
        words.append(package)
    is_from_uv = not python.has("pip") and "/" in python.words[0] and project.which("uv")
    if is_from_uv:
        return shlex.join(["uv", "pip", *words, "--python", python.words[0]])
    return shlex.join([*python.words, "-m", "pip", *words])


def _manager(project: ProjectView, settings: dict[str, object]) -> str | None:
    if project.exists("uv.lock"):
        return "uv sync"
    if project.exists("pdm.lock"):
        return "pdm install"
    if project.exists("poetry.lock") or table(settings, "tool", "poetry"):
        return "poetry install"
    return "pipenv install --dev" if project.exists("Pipfile") else None


def _group_with(groups: dict[str, object], package: str) -> str:
    """Return the group or extra that has this package, or else the one for tests."""
    names = sorted(groups, key=lambda name: "test" not in name)
    holding = [name for name in names if _requires("\n".join(strings(groups[name])).split("\n"), package)]
    return [*holding, *(name for name in _FOR_TESTS if name in groups), ""][0]


def _requires(requirements: object, package: str) -> bool:
    return bool(package) and _name(package) in map(_name, strings(requirements))
