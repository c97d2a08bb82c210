"""JavaScript and TypeScript: package scripts, and the runners that runners/probes/node follows."""

import json
import re

from jumar.verify.ecosystems.base import Ecosystem, OutputReader
from jumar.verify.ecosystems.node import printed, tap
from jumar.verify.ecosystems.node.detection import detect
from jumar.verify.ecosystems.node.diagnosis import diagnose
from jumar.verify.ecosystems.node.expansion import expand
from jumar.verify.ecosystems.node.launch import instrument, select
from jumar.verify.ecosystems.node.packages import SUFFIXES

_SOURCE = "{[jt]s,[jt]sx,[cm][jt]s}"  # each alternative is one more pattern to try on every file
_RUNNER_FILES = (
    "jest/bin/*.js",
    *(f"{name}/build/**/*.js" for name in ("jest", "jest-cli", "jest-circus", "expect")),
    "vitest/*.mjs",
    *(f"{name}/dist/**/*.js" for name in ("vitest", "@vitest/expect", "@vitest/runner")),
    *(f"{name}/lib/**/*js" for name in ("mocha", "ava", "tape", "chai")),
    *("mocha/bin/*", "ava/entrypoints/*js", "tape/bin/*", "tape/index.js", "chai/*.js"),
)


def _package_json(text: str) -> object:
    """Scripts are not here: `expand` finds those that the check runs."""
    package = json.loads(text or "{}")
    return [package.get(name) for name in ("jest", "mocha", "ava", "tap", "nyc", "c8")]


def _vite_config(text: str) -> object:
    """The value of each `test` key, up to the end of its line or of its braces."""
    blocks = []
    end = 0
    for key in re.finditer(r"""(?<![\w.])["']?test["']?\s*:""", text):
        if key.start() < end:
            continue
        depth = 0
        for token in re.compile(r"[{}\n]|\Z").finditer(text, key.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            end = token.end()
            if depth <= 0:
                break
        blocks.append(text[key.end() : end].split())
    return blocks


ECOSYSTEM = Ecosystem(
    name="node",
    suffixes=SUFFIXES,
    detect=detect,
    test_globs=(
        *(f"{name}.{_SOURCE}" for name in ("*.test", "*.spec", "*[-_]test", "*.cy")),
        # Deeper down, these names are often source. `expand` adds them where the runner takes them for tests.
        *(f"{top}/{name}.{_SOURCE}" for top in ("", "/packages/*") for name in ("test", "tests", "test-*")),
        *(f"{top}/spec/**/*.{_SOURCE}" for top in ("", "/packages/*")),
        *("*.test-d.ts", "*.test-d.tsx", "*.spec-d.ts", "*.tst.ts", "test-d/"),
        *("*.snap", f"*.{_SOURCE}.snapshot", "tap-snapshots/", "__mocks__/", "__fixtures__/"),
    ),
    setup_globs=(
        *("jest.config.*", "jest.setup.*", "jest-preset.*", "setupTests.*"),
        *("vitest.config.*", "vitest.setup.*", "vitest.workspace.*", "vitest.projects.*"),
        *(".mocharc.*", "mocha.opts", "ava.config.*", ".taprc", "karma.conf.*", "playwright.config.*"),
        *("jasmine.json", "**/spec/support/jasmine.*", "cypress.config.*", ".borp.y*ml", "bunfig.toml"),
        *(".nycrc", ".nycrc.*", "nyc.config.*", ".c8rc", ".c8rc.json"),
        *("node.config.json", ".npmrc", ".yarnrc", ".yarnrc.yml"),
    ),
    setup_sections={
        "package.json": _package_json,
        **{f"vite.config{suffix}": _vite_config for suffix in SUFFIXES},
    },
    installed_runners=(
        *_RUNNER_FILES,
        *(f".pnpm/node_modules/{glob}" for glob in _RUNNER_FILES),  # pnpm's links to indirect dependencies
        *(f".bin/{name}" for name in ("jest", "vitest", "mocha", "_mocha", "ava", "tape", "node")),
    ),
    expand=expand,
    instrument=instrument,
    readers=(
        OutputReader(printed.NODE_SIGN, printed.read_node, fallback=True),
        OutputReader(printed.JEST_SIGN, printed.read_jest, fallback=True),
        OutputReader(tap.SIGN, tap.read_tap, fallback=True),
    ),
    select=select,
    diagnose=diagnose,
)
