"""Tells a Python environment that is not set up from a bug in the project, and says what to install."""

import ast
import re
import shlex
from collections.abc import Iterator

from jumar.core.types.checks import CheckRun
from jumar.util.text import shorten
from jumar.verify.ecosystems.base import SetupProblem
from jumar.verify.ecosystems.parsing import strings, table
from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.python.command import source_dir
from jumar.verify.ecosystems.python.declaration import read_ini, read_toml
from jumar.verify.ecosystems.python.detection import detect
from jumar.verify.ecosystems.python.interpreter import Interpreter, find_interpreter, site_packages
from jumar.verify.ecosystems.python.nox import parse_python

_DOWNLOADING_TOOL = re.compile(r"(?<![\w.-])(tox|nox|hatch|uvx?|pdm)(?= |$)")
_FAILED_DOWNLOAD = re.compile(
    "No matching distribution|Failed to (fetch|download)|ProxyError|NewConnectionError|could not install deps"
)
_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)|Command not found: (pytest)")
_RUNNERS = ("pytest", "coverage", "tox", "nox", "nose2", "django")
_PLUGIN_OPTIONS = {
    "pytest-cov": ("--cov", "--no-cov"),
    "pytest-xdist": ("-n", "--numprocesses", "--dist"),
    "pytest-timeout": ("--timeout",),
    "pytest-benchmark": ("--benchmark",),
    "pytest-django": ("--ds", "--reuse-db"),
    "pytest-asyncio": ("--asyncio-mode",),
}
_PLUGIN_NEEDED = re.compile(
    r"(?:pytest|__main__)\S*: error: (unrecognized arguments: .*)"
    r"|ERROR: ((?:Missing required plugins|Unknown config option): .*)"
)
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


def diagnose(check: str, run: CheckRun, project: ProjectView) -> SetupProblem | None:
    if run.ids("passed") or run.timed_out:
        return None
    # A test that ran and failed may say anything, such as the error that it expected.
    load_errors = [test.trace or test.message for test in run.tests if test.load_error]
    messages = {test.message for test in run.tests if test.status == "failed"}
    if run.tests and not load_errors and len(messages) != 1:
        return None
    # An import that the code tried and was ready to do without is not the cause.
    errors = load_errors or messages or [run.output]
    text = "\n".join(error.rpartition("During handling of the above exception")[2] for error in errors)
    tool = _DOWNLOADING_TOOL.search(check)
    if tool and not run.tests and _FAILED_DOWNLOAD.search(text):
        cause = f"{tool[1]} tries to download packages, and the check runs without the network."
        return SetupProblem(cause, _other_check(check, project, "Use a check that installs nothing"))
    if "Creating virtualenv" in run.output and re.search(r"\bpoetry\b", check):
        return SetupProblem("Poetry has no environment for this project.", "Run `poetry install`.")
    python = _interpreter(check, project)
    for found in _MISSING_MODULE.finditer(text):
        if problem := _missing_module(found[1] or found[2], project, python):
            return problem
    if found_plugin := _PLUGIN_NEEDED.search(text):
        return _missing_plugin(found_plugin[1] or found_plugin[2], project, python)
    if version := re.search(r"'minversion' requires pytest-([\d.]+)", text):
        return _install(f"The project needs pytest {version[1]} or later.", project, python, "pytest")
    metadata = re.search(r"PackageNotFoundError: (?:No package metadata was found for )?([\w.-]+)", text)
    if metadata and _is_own_name(metadata[1], project):
        return _install(f"{metadata[1]} asks for its own version, but is not installed.", project, python)
    if "settings are not configured" in text and "--settings" not in check and "manage.py" not in check:
        advice = "Name the settings in the check, with --settings or DJANGO_SETTINGS_MODULE"
        if "pytest" in check and not python.has("pytest_django") and _package_of("pytest_django", project):
            return _install("pytest-django is not installed.", project, python, "pytest-django")
        return SetupProblem("Django's settings are not configured.", _other_check(check, project, advice))
    if not run.tests and _is_crash_inside_pytest(run.output):
        cause = f"pytest fails as it starts: {shorten(run.output.strip().splitlines()[-1], 200)}."
        return SetupProblem(cause, "Install a version of pytest and its plugins that suits this Python.")
    return None


def _is_crash_inside_pytest(output: str) -> bool:
    """Whether a traceback passes through pytest, and through none of the project's files."""
    files = re.findall(r'(?m)^  File "([^"<]+)", line', output)
    is_installed = all(re.search(r"/lib/python[\d.]+/", file) for file in files)
    return is_installed and any("/_pytest/" in file for file in files)


def _interpreter(check: str, project: ProjectView) -> Interpreter:
    """Return the interpreter that the check names, or else the likeliest one."""
    found = find_interpreter(project, "pytest")
    named = re.search(r"(?<!\S)([\w./-]*python[\d.]*)(?= )", check)
    if not named or named[1] in found.words or re.search(r"\bPATH=", check):
        return found
    return Interpreter((named[1],), site_packages((project.root / named[1]).parent.parent))


def _missing_module(module: str, project: ProjectView, python: Interpreter) -> SetupProblem | None:
    """Explain a failed import, unless the project has yet to write the module, or has misspelled it."""
    source = source_dir(project)
    if "." in module:
        path = module.replace(".", "/") + ".py"
        if "version" in path and path in _packaging(project):
            return _install(f"{path} is written when the project is installed.", project, python)
        return None
    if project.exists(f"{source}/{module}/__init__.py") and not module.startswith("test"):
        return _install(f"The project's package {module} is not installed.", project, python)
    # A lock file lists the project itself too.
    if project.exists(module) or project.exists(f"{module}.py") or _is_own_name(module, project):
        return None
    package = module if module in _RUNNERS else _package_of(module, project)
    return _install(f"{package} is not installed.", project, python, package) if package else None


def _packaging(project: ProjectView) -> str:
    return "\n".join(map(project.read, ("pyproject.toml", "setup.cfg", "setup.py")))


def _is_own_name(name: str, project: ProjectView) -> bool:
    pattern = re.sub("[-_.]", "[-_.]", name)
    return bool(re.search(rf"(?im)^\s*name *= *[\"']?{pattern}[\"',]*\s*$", _packaging(project)))


def _missing_plugin(complaint: str, project: ProjectView, python: Interpreter) -> SetupProblem:
    known = (name for name, flags in _PLUGIN_OPTIONS.items() for flag in flags if f" {flag}" in complaint)
    plugin = [*re.findall(r"pytest-[\w-]+", complaint), *known, ""][0]
    return _install(f"pytest lacks a plugin: {complaint.strip()[:200]}.", project, python, plugin)


def _install(cause: str, project: ProjectView, python: Interpreter, package: str = "") -> SetupProblem:
    return SetupProblem(cause, f"Run `{_install_command(project, python, package)}`.")


def _other_check(check: str, project: ProjectView, advice: str) -> str:
    for candidate in detect(project):
        if candidate.command != check:
            return f"Use the command from {candidate.source} as the check: `{candidate.command}`."
    return f"{advice}."


def _package_of(module: str, project: ProjectView) -> str | None:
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


def _install_command(project: ProjectView, python: Interpreter, package: str = "") -> str:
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
    files = _requirement_files(project)
    files = [path for path in files if _requires(project.read(path).splitlines(), package)]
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
