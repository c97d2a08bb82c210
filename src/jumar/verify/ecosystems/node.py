"""JavaScript and TypeScript: package scripts, node's own runner and jest."""

import json
import re
from collections.abc import Iterator

from jumar.core.errors import UsageError
from jumar.verify.ecosystems import node_printed
from jumar.verify.ecosystems.base import Candidate, Ecosystem, Launch, OutputReader, Strength
from jumar.verify.ecosystems.project import Project
from jumar.verify.runners.probing import copy_probes, prepend


def _detect(project: Project) -> Iterator[Candidate]:
    if _npm_test_script(project):
        yield Candidate("npm test", "package.json", Strength.DECLARED)
    elif any(path.endswith((".js", ".mjs", ".cjs")) for path in project.test_files):
        yield Candidate("node --test", "the test files", Strength.GUESS)


def _npm_test_script(project: Project) -> bool:
    try:
        script = json.loads(project.read("package.json") or "{}").get("scripts", {}).get("test")
    except (ValueError, AttributeError, RecursionError) as error:
        raise UsageError(f"package.json cannot be read ({error}). Mend it, or give --check 'CMD'.") from None
    return isinstance(script, str) and "no test specified" not in script


def _package_json(text: str) -> object:
    package = json.loads(text or "{}")
    scripts = {name: line for name, line in package.get("scripts", {}).items() if "test" in name}
    return [scripts, *(package.get(name) for name in ("jest", "mocha", "ava"))]


def _instrument(launch: Launch) -> dict[str, str]:
    folder = copy_probes("node", launch.scratch / "node")
    preload = re.sub(r'["\\]', r"\\\g<0>", str(folder / "preload.cjs"))
    option = f'--require "{preload}"'
    return {
        "NODE_OPTIONS": prepend(option, launch.environ.get("NODE_OPTIONS"), " "),
        "JUMAR_NODE_PROBE": option,
    }


ECOSYSTEM = Ecosystem(
    name="node",
    suffixes=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    detect=_detect,
    test_globs=tuple(
        f"{name}.{{js,mjs,cjs,jsx,ts,mts,cts,tsx}}"
        for name in ("*.test", "*.spec", "*[-_]test", "test-*", "test")
    ),
    setup_globs=(
        "jest.config.*",
        "jest.setup.*",
        "jest-preset.*",
        "setupTests.*",
        "vitest.config.*",
        "vitest.setup.*",
        "vitest.workspace.*",
        ".mocharc.*",
        "node.config.json",
        ".npmrc",
        ".yarnrc",
        ".yarnrc.yml",
    ),
    setup_sections={"package.json": _package_json},
    installed_runners=(
        *(f"{name}/**/*.js" for name in ("jest", "jest-cli", "jest-circus", "expect", "vitest", "mocha")),
        ".bin/jest",
        ".bin/vitest",
        ".bin/mocha",
        ".bin/node",
    ),
    instrument=_instrument,
    readers=(
        OutputReader(node_printed.NODE_SIGN, node_printed.read_node, fallback=True),
        OutputReader(node_printed.JEST_SIGN, node_printed.read_jest, fallback=True),
    ),
)
