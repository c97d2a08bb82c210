"""JavaScript and TypeScript: package scripts, and the runners that probes/node follows."""

import json
import re
from functools import partial

from jumar.verify.ecosystems.base import Ecosystem, OutputReader
from jumar.verify.ecosystems.node import output
from jumar.verify.ecosystems.node.detection import detect
from jumar.verify.ecosystems.node.diagnosis import diagnose
from jumar.verify.ecosystems.node.expansion import expand
from jumar.verify.ecosystems.node.launch import RUNNERS, instrument, select
from jumar.verify.ecosystems.node.packages import MANAGERS, SUFFIXES
from jumar.verify.ecosystems.parsing import summary_totals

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
    """Return the runners' settings. Scripts are left out: `expand` finds those that the check runs."""
    package = json.loads(text or "{}")
    return [package.get(name) for name in ("jest", "mocha", "ava", "tap", "nyc", "c8")]


def _vite_config(text: str) -> object:
    """Return the value of each `test` key, up to the end of its line or of its braces."""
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
    test_programs=("jest", "vitest", "mocha", "ava"),
    build_tools=(*MANAGERS, "deno"),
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
    probed_runners=dict.fromkeys(RUNNERS, " > "),
    readers=(
        OutputReader(output.NODE_MARKER, output.read_node, fallback=True),
        OutputReader(output.JEST_MARKER, output.read_jest, fallback=True),
        OutputReader(output.TAP_MARKER, output.read_tap, fallback=True),
    ),
    # The summaries of mocha, of TAP and node's own runner, and of jest and vitest.
    totals=partial(summary_totals, r"\d+ (?:passing|failing)\b.*|[#\u2139] (?:pass|fail) +\d+$|Tests:? .*"),
    failed_steps=(
        r"^npm (?:error|ERR!) +(?:in )?workspace:? (@?[^@\s]+)",
        r"^(\S+ [\w:-]+): Failed$",  # pnpm
        r"^\[(\S+)\]: Process exited \(exit code [1-9]",  # yarn
        r"^(\S+): +ERROR:? +command finished with error",  # turbo
    ),
    select=select,
    diagnose=diagnose,
)
