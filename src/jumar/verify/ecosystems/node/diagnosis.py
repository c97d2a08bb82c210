"""Tells a JavaScript project that is not ready to be tested from one whose tests fail."""

import json
import re

from jumar.core.types.checks import CheckRun
from jumar.verify.ecosystems.base import SetupProblem
from jumar.verify.ecosystems.node.packages import PackageJson, package_manager, run_script, workspaces
from jumar.verify.ecosystems.project import ProjectView, join_path

_MISSING_PROGRAM = re.compile(
    r"([\w.-]{1,50}): (?:command )?not found|[Cc]ommand (?:not found: |\")([\w.-]+)"
)
_MISSING_MODULE = re.compile(
    r"(?:Cannot (?:find module|find package|read file)"
    r"|Failed to (?:resolve import|resolve entry for package|load url))"
    r""" ['"]?([^\s'"]+)"""
)
_NOT_INSTALLED = re.compile(
    r"npx canceled|Couldn't find the node_modules state file|present in your lockfile"
)
_BUILD_DIRS = ("dist", "build", "lib", "out")
# By a pattern in the output.
_PROBLEMS = {
    r"Network access disabled by the environment|Failed to switch pnpm|Refusing to run pnpm@": SetupProblem(
        "The version of {manager} that package.json asks for has not been downloaded.",
        "Run `{manager} --version` in the project once, outside jumar.",
    ),
    r"package\.json defines \"packageManager\": \"yarn@": SetupProblem(
        "The project needs a newer yarn than the one on PATH.",
        "Run `corepack enable`, and then `yarn install`.",
    ),
    r"ERR_PNPM_UNSUPPORTED_ENGINE|The engine \"node\" is incompatible|EBADDEVENGINES": SetupProblem(
        "The version of Node or of {manager} is not one that package.json allows.",
        "Put one that it allows first on PATH.",
    ),
    r"Please upgrade Node\.js|You need Node\.js >=": SetupProblem(
        "A tool that the check runs needs a newer version of Node.", "Put one first on PATH."
    ),
    r"NODE_MODULE_VERSION \d|Cannot find module '?@rollup/rollup-|esbuild for another platform": SetupProblem(
        "The dependencies were installed for another platform or version of Node.",
        "Remove node_modules, and run `{manager} install`.",
    ),
    r"Executable doesn't exist at": SetupProblem(
        "Playwright's browser is not installed.", "Run `npx playwright install`."
    ),
    r"Could not find (Chrome|Chromium|expected browser)": SetupProblem(
        "Puppeteer's browser is not installed.", "Run `npx puppeteer browsers install chrome`."
    ),
    r"No binary for \w+ browser on your platform": SetupProblem(
        "The browser that karma starts is not installed.",
        "Install it, or set CHROME_BIN or FIREFOX_BIN to its path.",
    ),
    r"No version of Cypress is installed": SetupProblem(
        "Cypress's browser is not installed.", "Run `npx cypress install`."
    ),
}


def diagnose(check: str, run: CheckRun, project: ProjectView) -> SetupProblem | None:
    root = PackageJson.load(project.read)
    if not root.fields:
        return None
    packages = [root, *workspaces(root, project.read, project.files)]
    manager = package_manager(project)
    # Where tests ran, a failure of any other kind is work for the model.
    texts = {test.trace or test.message for test in run.tests if test.status == "failed"}
    if not texts and run.ids("passed"):
        texts = {run.output[-2000:]}
    problem = None
    for text in sorted(texts) or [run.output]:
        problem = _known_problem(text, manager) or _missing_package(text, check, project, packages, manager)
        if problem is None:
            break
    return problem


def _known_problem(text: str, manager: str) -> SetupProblem | None:
    for pattern, known in _PROBLEMS.items():
        if re.search(pattern, text):
            return SetupProblem(known.cause.format(manager=manager), known.fix.format(manager=manager))
    return None


def _missing_package(
    text: str, check: str, project: ProjectView, packages: list[PackageJson], manager: str
) -> SetupProblem | None:
    install = f"Run `{manager} install`."
    programs = [first or second for first, second in _MISSING_PROGRAM.findall(text)]
    for program in programs:
        if program in ("pnpm", "yarn", "bun") and not project.which(program):
            return SetupProblem(f"{program} is not on PATH.", f"Install it: `npm install -g {program}`.")
    has_dependencies = any(package.dependencies for package in packages)
    if _NOT_INSTALLED.search(text) or (programs and has_dependencies and not _is_installed(project, ".", "")):
        return SetupProblem("The project's dependencies are not installed.", install)
    modules = _MISSING_MODULE.findall(text)
    for name in [*programs, *map(_package_name, modules)]:
        users = [package for package in packages if name in package.dependencies]
        if any(not _is_installed(project, package.directory, name) for package in users):
            return SetupProblem(f"The dependency {name} is not installed.", install)
    for package in packages:
        if any(_is_unbuilt(package, module, project) for module in modules):
            build = run_script(manager, "build")
            if "build" not in packages[0].scripts:
                build = f"(cd {package.directory} && {build})"
            cause = f"The tests import the built form of {package.name or 'the package'}, which is missing."
            return SetupProblem(cause, f"Make the build part of the check: --check '{build} && {check}'.")
    return None


def _package_name(module: str) -> str:
    parts = module.rpartition("node_modules/")[2].split("/")
    return "/".join(parts[:2]) if parts[0].startswith("@") else parts[0]


def _is_installed(project: ProjectView, directory: str, name: str) -> bool:
    """Whether node would find this package from the directory. With no name, whether any is installed."""
    directories = [directory, *project.repository_dirs]
    places = (f"node_modules/{name}", ".pnp.cjs")
    return any(project.exists(join_path(each, place)) for each in directories for place in places)


def _is_unbuilt(package: PackageJson, module: str, project: ProjectView) -> bool:
    """Whether the module is in a directory that the package's build script has yet to make."""
    if "build" not in package.scripts:
        return False
    entries = json.dumps([package.fields.get(field) for field in ("main", "module", "exports")])
    for directory in _BUILD_DIRS:
        is_entry_point = re.search(rf'"(\./)?{directory}/', entries)
        is_missing = is_entry_point and not project.exists(join_path(package.directory, directory))
        if is_missing and (_package_name(module) == package.name or f"/{directory}/" in f"{module}/"):
            return True
    return False
