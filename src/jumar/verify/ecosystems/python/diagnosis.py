"""Tells a Python environment that is not set up from a bug in the project's code."""

import re

from jumar.core.types.checks import CheckRun
from jumar.util.text import shorten
from jumar.verify.ecosystems.base import SetupProblem
from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.python.command import source_dir
from jumar.verify.ecosystems.python.dependencies import install_command, package_of
from jumar.verify.ecosystems.python.detection import detect
from jumar.verify.ecosystems.python.interpreter import Interpreter, find_interpreter, site_packages

_DOWNLOADING_TOOL = re.compile(r"(?<![\w.-])(tox|nox|hatch|uvx?|pdm)(?= |$)")
_FAILED_DOWNLOAD = re.compile(
    "No matching distribution|Failed to (fetch|download)|ProxyError|NewConnectionError|could not install deps"
)
_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)|Command not found: (pytest)")
_RUNNERS = ("pytest", "coverage", "tox", "nox", "nose2", "django")
_PLUGIN_OPTIONS = {
    "--cov": "pytest-cov",
    "--no-cov": "pytest-cov",
    "-n": "pytest-xdist",
    "--numprocesses": "pytest-xdist",
    "--dist": "pytest-xdist",
    "--timeout": "pytest-timeout",
    "--benchmark": "pytest-benchmark",
    "--ds": "pytest-django",
    "--reuse-db": "pytest-django",
    "--asyncio-mode": "pytest-asyncio",
}
_PLUGIN_NEEDED = re.compile(
    r"(?:pytest|__main__)\S*: error: (unrecognized arguments: .*)"
    r"|ERROR: ((?:Missing required plugins|Unknown config option): .*)"
)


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
        if "pytest" in check and not python.has("pytest_django") and package_of("pytest_django", project):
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
    """Return None for a module that the project has yet to write, or has misspelled."""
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
    package = module if module in _RUNNERS else package_of(module, project)
    return _install(f"{package} is not installed.", project, python, package) if package else None


def _packaging(project: ProjectView) -> str:
    return "\n".join(map(project.read, ("pyproject.toml", "setup.cfg", "setup.py")))


def _is_own_name(name: str, project: ProjectView) -> bool:
    pattern = re.sub("[-_.]", "[-_.]", name)
    return bool(re.search(rf"(?im)^\s*name *= *[\"']?{pattern}[\"',]*\s*$", _packaging(project)))


def _missing_plugin(complaint: str, project: ProjectView, python: Interpreter) -> SetupProblem:
    known = (plugin for option, plugin in _PLUGIN_OPTIONS.items() if f" {option}" in complaint)
    plugin = [*re.findall(r"pytest-[\w-]+", complaint), *known, ""][0]
    return _install(f"pytest lacks a plugin: {complaint.strip()[:200]}.", project, python, plugin)


def _install(cause: str, project: ProjectView, python: Interpreter, package: str = "") -> SetupProblem:
    return SetupProblem(cause, f"Run `{install_command(project, python, package)}`.")


def _other_check(check: str, project: ProjectView, advice: str) -> str:
    for candidate in detect(project):
        if candidate.command != check:
            return f"Use the command from {candidate.source} as the check: `{candidate.command}`."
    return f"{advice}."
