"""Evidence under the JavaScript, TypeScript and Go runners."""

import shutil
from pathlib import Path

import pytest

from support.changes import places
from support.runs import needs

OLD = "function total(sum, off) {\n  return sum - off\n}\n"
NEW = (
    "function total(sum, off) {\n  if (off > sum) return 0\n  if (sum > 999) {\n    sum = 999\n  }\n"
    "  return sum - off\n}\n"
)
REQUIRE = "const assert = require('node:assert'); const { total } = require('./cart')\n"
RUNNERS = {
    "node --test": "const test = require('node:test')\n",
    "jest": "",
    "mocha *.test.js": "const test = it\n",
    "ava": "const ava = require('ava'); const test = (name, f) => ava(name, (t) => { f(); t.pass() })\n",
    "tape *.test.js": "const test = (name, f) => require('tape')(name, (t) => { f(); t.end() })\n",
}
FIRST = "test('takes off', () => assert.equal(total(9, 3), 6))\n"
SECOND = "test('stops at zero', () => assert.equal(total(5, 8), 0))\n"


def install_runners(repo):
    (repo.root / "node_modules").mkdir()
    (repo.root / ".git/info/exclude").write_text("node_modules\n")
    for name in ("ava", "tape", "vitest"):
        (repo.root / "node_modules" / name).symlink_to(Path(shutil.which("jest")).parents[1] / name)


def assert_proven_but_for_one_line(evidence, path, line):
    assert evidence["level"] == "proven"
    assert (evidence["statements_run"], places(evidence["untested"])) == (3, [(path, line, line)])
    assert len(evidence["failing_on_old_code"]) == 1


@needs("jest")
@pytest.mark.parametrize(
    "runner",
    [
        pytest.param(name, marks=() if name.startswith(("node", "mocha")) else pytest.mark.extended)
        for name in RUNNERS
    ],
)
def test_javascript(repo, runner):
    install_runners(repo)
    export, tests = "module.exports = { total }\n", REQUIRE + RUNNERS[runner] + FIRST
    # The first step stands for a linter, which would refuse the markers.
    package = f'{{"scripts": {{"test": "! grep -q globalThis cart.js && {runner}"}}}}'
    before = {"cart.js": OLD + export, "cart.test.js": tests, "package.json": package}
    after = {"cart.js": NEW + export, "cart.test.js": tests + SECOND}
    result = repo.judge(before, after, "--evidence-seconds", "0.01", check="npm test")
    assert_proven_but_for_one_line(result["evidence"], "cart.js", 4)


@pytest.mark.extended
@needs("vitest")
def test_typescript(repo):
    install_runners(repo)
    old, new = (
        f"export {code}".replace("(sum, off)", "(sum: number, off: number): number") for code in (OLD, NEW)
    )
    tests = f"import {{ test, assert }} from 'vitest'\nimport {{ total }} from './cart'\n{FIRST}"
    before = {"cart.ts": old, "cart.test.ts": tests, "package.json": '{"type": "module"}'}
    after = {"cart.ts": new, "cart.test.ts": tests + SECOND}
    result = repo.judge(before, after, "--evidence-seconds", "0.01", check="vitest run --no-cache")
    assert_proven_but_for_one_line(result["evidence"], "cart.ts", 4)


@needs("node")
def test_tests_that_load_a_build_are_run_with_the_build(repo):
    export = "module.exports = { total }\n"
    tests = REQUIRE.replace("./cart", "./dist/cart") + RUNNERS["node --test"] + FIRST
    before = {"src/cart.js": OLD + export, "cart.test.js": tests, ".gitignore": "dist\n"}
    after = {"src/cart.js": NEW + export, "cart.test.js": tests + SECOND}
    result = repo.judge(before, after, check="mkdir -p dist && cp src/* dist && node --test")
    assert_proven_but_for_one_line(result["evidence"], "src/cart.js", 4)


@needs("go")
def test_go(repo):
    head = "package cart\n\nfunc Total(sum, off int) int {\n"
    branches = "\tif off > sum {\n\t\treturn 0\n\t}\n\tif sum > 999 {\n\t\tsum = 999\n\t}\n"
    tail = "\treturn sum - off\n}\n"
    test = "\nfunc Test{}(t *testing.T) {{\n\tif {} {{\n\t\tt.Fail()\n\t}}\n}}\n"
    tests = 'package cart\n\nimport "testing"\n' + test.format("Off", "Total(9, 3) != 6")
    before = {"go.mod": "module example.com/cart\ngo 1.21\n", "cart.go": head + tail, "cart_test.go": tests}
    after = {
        "cart.go": head + branches + tail,
        "cart_test.go": tests + test.format("Zero", "Total(5, 8) != 0"),
    }
    result = repo.judge(before, after, "--evidence-seconds", "0.01", check="go test ./...")
    assert_proven_but_for_one_line(result["evidence"], "cart.go", 8)
