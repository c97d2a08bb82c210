"""The probes of the JavaScript runners, and reruns of single tests, with the real programs."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from jumar.verify.ecosystems.node import ECOSYSTEM

BAD = "calc > subtracts (a > b) $(x) 'y'"
COMMON = {"calc > adds": "passed", BAD: "failed", "calc > skips": "skipped"}
HOOKED = {"hooked > never runs": "failed"}
TWIN = {"calc > adds #2": "passed"}


def install(checkout, runner):
    checkout.needs(runner)
    package = next(path for path in Path(shutil.which(runner)).resolve().parents if path.name == runner)
    (checkout.root / "node_modules").mkdir()
    (checkout.root / "node_modules" / runner).symlink_to(package)


def rerun(checkout, ids):
    tests = [checkout.tests[each] for each in ids]
    selection = ECOSYSTEM.select("", checkout.report, tests, SimpleNamespace(root=checkout.root))
    return checkout.check(selection.command, **selection.env)


def named(file, statuses):
    return {f"{file} > {name}": status for name, status in statuses.items()}


@pytest.mark.parametrize(
    ("command", "file", "others"),
    [
        (
            "vitest --watch",
            "calc.test.ts",
            {**named("calc.test.ts", TWIN | HOOKED), "broken.test.ts": "failed"},
        ),
        ("mocha --watch --no-warnings", "test/calc.js", named("test/calc.js", TWIN | HOOKED)),
        ("ava", "calc.test.js", {**named("hooked.test.js", HOOKED), "broken.test.js": "failed"}),
        ("tape test/*.js", "test/calc.js", {"test/calc.js > calc": "passed"}),
    ],
    ids=["vitest", "mocha", "ava", "tape"],
)
def test_every_outcome_and_a_rerun(checkout, command, file, others):
    runner = command.split()[0]
    install(checkout, runner)
    checkout.copy_sample(runner)
    checkout.write({"package.json": "{}"})
    assert checkout.check(f"echo linted; MODE_OF_RUN='a b' {command}") == named(file, COMMON) | others
    bad = checkout.tests[f"{file} > {BAD}"]
    assert "7001" in bad.trace
    assert "7002" in bad.trace
    assert f"{file}:" in bad.trace
    assert "node_modules" not in bad.trace
    assert len(bad.trace) < 800
    assert (bad.file, checkout.report.runner, checkout.report.partial) == (file, runner, False)
    assert all(test.load_error == test.id.startswith("broken") for test in checkout.report.tests)
    assert all("set-up broke" in test.trace for test in checkout.report.tests if "hooked" in test.id)

    wanted = named(file, {BAD: "failed", "calc > adds": "passed"})
    statuses = rerun(checkout, wanted)
    assert wanted.items() <= statuses.items()
    assert not any("hooked" in name or "broken" in name for name in statuses)
    assert "linted" not in checkout.output
    assert checkout.exit_code == 1


def test_jest_and_node_are_rerun_without_the_scripts_around_them(checkout):
    checkout.needs("jest")
    body = "test('one', () => { if (process.env.FLAVOR !== 'x') throw 1; }); test('two', () => {});"
    native = "const test = require('node:test');" + body
    script = "echo built && FLAVOR=x jest && cd lib && FLAVOR=x node --test"
    package = {"scripts": {"test": script}, "jest": {"roots": ["app"]}}
    checkout.write({"package.json": json.dumps(package), "app/a.test.js": body})
    checkout.write({"lib/b.test.js": native, "lib/c.test.js": native})
    assert len(checkout.check("npm test")) == 6
    assert rerun(checkout, ["app/a.test.js > one", "lib/b.test.js > one"]) == dict.fromkeys(
        ["app/a.test.js > one", "lib/b.test.js > one", "lib/b.test.js > two"], "passed"
    )
    assert ("built" in checkout.output, checkout.exit_code) == (False, 0)


@pytest.mark.parametrize("variable", ["API_TOKEN=hunter2", "PLAIN=$(echo hunter2 | rev | rev)"])
def test_a_command_that_may_hold_a_secret_is_not_kept(checkout, variable):
    checkout.write({"a.test.js": "require('node:test')('one', () => {});"})
    assert checkout.check(f"{variable} node --test") == {"a.test.js > one": "passed"}
    assert checkout.report.commands == ()


def test_a_rerun_that_lacks_a_variable_gives_no_result(checkout):
    source = "require('node:test')('one', () => process.env.PLACE.length);"
    checkout.write({"a.test.js": source, "run.sh": "export PLACE=here; node --test"})
    assert checkout.check("sh run.sh") == {"a.test.js > one": "passed"}
    assert rerun(checkout, ["a.test.js > one"]) is None
    assert "the check sets PLACE" in checkout.output


@pytest.mark.parametrize(
    ("source", "statuses"),
    [
        ("it('1', () => { throw 1; }); it('2', () => {});", {"test/a.js > 1": "failed"}),
        ("it('1', () => {}); require('./missing');", {"test/a.js": "failed"}),
    ],
)
def test_a_run_that_stops_early_is_partial(checkout, source, statuses):
    checkout.needs("mocha")
    checkout.write({"test/a.js": source})
    assert checkout.check("mocha --bail") == statuses
    assert checkout.report.partial


def test_recorded_output_of_tap(checkout):
    inner = {"outer > inner # one": "failed", "outer > fine": "passed", "outer": "passed", "throws": "failed"}
    files = {"tests/broken.js": "failed", "tests/calc.js": "failed"}
    assert checkout.replay("output/tap.txt") == named("tests/calc.js", inner) | files
    bad = checkout.tests["tests/calc.js > outer > inner # one"]
    assert ('+  "b": 2,' in bad.trace, "calc.js:2:55" in bad.trace, bad.file) == (True, True, "tests/calc.js")
    assert [test.id for test in checkout.report.tests if test.load_error] == ["tests/broken.js"]
