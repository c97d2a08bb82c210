"""Reading package.json files: their scripts, their workspaces and their package manager."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems.base import ReadFile
from jumar.verify.ecosystems.project import Project

SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
MANAGERS = ("npm", "pnpm", "yarn", "bun")

_INSTALLED_BY = {
    "node_modules/.modules.yaml": "pnpm",
    "node_modules/.yarn-integrity": "yarn",
    "node_modules/.yarn-state.yml": "yarn",
    ".pnp.cjs": "yarn",
    "node_modules/.package-lock.json": "npm",
}
_LOCKED_BY = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_MAX_PARENTS = 5


class Package(Struct, frozen=True):
    """One package.json. A missing or broken one has no fields."""

    folder: str
    fields: dict[str, Any]

    @classmethod
    def load(cls, read: ReadFile, folder: str = ".") -> "Package":
        return cls(folder, read_json(read, join(folder, "package.json")))

    @property
    def path(self) -> str:
        return join(self.folder, "package.json")

    @property
    def name(self) -> str:
        return str(self.fields.get("name", ""))

    @property
    def scripts(self) -> dict[str, str]:
        return {name: line for name, line in self.table("scripts").items() if isinstance(line, str)}

    @property
    def dependencies(self) -> set[str]:
        return {*self.table("dependencies"), *self.table("devDependencies")}

    def table(self, field: str) -> dict[str, Any]:
        value = self.fields.get(field)
        return value if isinstance(value, dict) else {}


def join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def read_json(read: ReadFile, path: str) -> dict[str, Any]:
    try:
        value = json.loads(read(path).removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def matching(globs: Sequence[str], folder: str, paths: Sequence[str]) -> list[str]:
    """The paths that match globs which start at `folder`. A glob with "!" in front takes paths out."""
    anchored = []
    for glob in globs:
        sign = "!" if glob.startswith("!") else ""
        anchored.append(f"{sign}/{join(folder, glob.removeprefix('!'))}")
    patterns = PathPatterns(anchored)
    try:
        return [path for path in paths if path in patterns]
    except UsageError:
        return []


def workspaces(root: Package, read: ReadFile, files: Sequence[str]) -> list[Package]:
    """The packages that `root` lists as its workspaces."""
    listed = root.table("workspaces").get("packages") or root.fields.get("workspaces")
    listed = _pnpm_packages(read(join(root.folder, "pnpm-workspace.yaml"))) or listed
    listed = listed or read_json(read, join(root.folder, "lerna.json")).get("packages")
    if not isinstance(listed, list):
        return []
    manifests = [path for path in files if posixpath.basename(path) == "package.json" and path != root.path]
    found = matching([f"{glob}/package.json" for glob in listed], root.folder, manifests)
    return [Package.load(read, posixpath.dirname(path)) for path in found]


def _pnpm_packages(text: str) -> list[str]:
    """The `packages` list of pnpm-workspace.yaml, in either of YAML's two forms."""
    text = re.sub(r"(?m)(^|\s)#.*", "", text.removeprefix("\ufeff"))
    section = re.search(r"(?ms)^packages:(.*?)(?=^\w|\Z)", text)
    items = re.findall(r"""["']([^"'\n]+)["']|([^\s,\[\]-][^\s,\]]*)""", section[1]) if section else []
    return [quoted or plain for quoted, plain in items]


def enclosing_folders(project: Project) -> list[str]:
    """The project's root and the folders above it in its repository, where a monorepo keeps its lock file."""
    folders = ["."]
    while len(folders) <= _MAX_PARENTS and not project.exists(join(folders[-1], ".git")):
        folders.append(join(folders[-1], ".."))
    return folders


def package_manager(project: Project) -> str:
    """What installed the dependencies, or else what the project asks for."""
    for folder in enclosing_folders(project):
        package = Package.load(project.read, folder)
        if not project.exists(package.path) and not project.exists(join(folder, "pnpm-workspace.yaml")):
            continue
        found = [name for file, name in _INSTALLED_BY.items() if project.exists(join(folder, file))]
        found.append(str(package.fields.get("packageManager")).partition("@")[0])
        locked = [name for file, name in _LOCKED_BY.items() if project.exists(join(folder, file))]
        found += sorted(locked, key=lambda name: not project.which(name))
        for name in found:
            if name in MANAGERS:
                return name
    return "npm"


def run_script(manager: str, script: str) -> str:
    """The command as a user types it. `bun test` would be bun's own runner."""
    return f"{manager} test" if script == "test" and manager != "bun" else f"{manager} run {script}"
