import pytest

HEAD = "const { test, describe, it, after } = require('node:test'); const assert = require('node:assert');\n"
SUITE = """
    describe('calc', () => {
      it('adds', () => console.log('not ok 9 - made up'));
      it('subtracts', () => assert.strictEqual(150, 50));
      it('adds', () => {});
      it.skip('skips', () => {});
      it('is to do', { todo: true }, () => assert.fail());
    });
    describe('leaky', () => { it('runs', () => {}); after(() => { throw new Error('tear-down'); }); });
    test('outer', async (t) => { await t.test('inner \\ud800', () => assert.fail('deep')); });
"""


@pytest.mark.parametrize(
    "command",
    [
        "node --test --test-reporter=dot | tail -1",
        "node --test --test-reporter=junit --test-reporter-destination=own.xml",
        "node calc.test.js",
        "npm test",
    ],
)
def test_every_outcome(checkout, command):
    package = '{"scripts": {"test": "NODE_OPTIONS=--no-warnings node --test"}}'
    checkout.write({"calc.test.js": HEAD + SUITE, "package.json": package if "npm" in command else "{}"})
    assert {
        name.removeprefix("calc.test.js > "): status for name, status in checkout.check(command).items()
    } == {
        **dict.fromkeys(["calc > adds", "calc > adds #2", "leaky > runs"], "passed"),
        **dict.fromkeys(["calc > skips", "calc > is to do"], "skipped"),
        **dict.fromkeys(["calc > subtracts", "leaky", "outer", "outer > inner \ufffd"], "failed"),
    }
    bad = checkout.tests["calc.test.js > calc > subtracts"]
    assert (bad.file, checkout.report.runner) == ("calc.test.js", "node")
    assert bad.message.endswith("150 !== 50")
    assert "calc.test.js:5" in bad.trace
    assert "node:internal" not in bad.trace


def test_files_that_fail_to_load(checkout):
    checkout.write(
        {
            "a.test.js": HEAD + "test('never', () => {}); require('./missing');",
            "b.test.mjs": "import test from 'node:test'; function (",
            "c.test.mjs": "import test from 'node:test'; test('fine', () => {});",
        }
    )
    assert checkout.check("node --test") == {
        "a.test.js": "failed",
        "b.test.mjs": "failed",
        "c.test.mjs > fine": "passed",
    }
    assert "Cannot find module './missing'" in checkout.tests["a.test.js"].message
    assert "SyntaxError" in checkout.tests["b.test.mjs"].message
    assert checkout.tests["a.test.js"].load_error


@pytest.mark.parametrize("death", ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')"])
def test_a_run_that_dies_names_the_running_test(checkout, death):
    source = f"describe('s', () => {{ it('1', () => {{}}); it('2', () => {death}); it('3', () => {{}}); }});"
    checkout.write({"a.test.js": HEAD + source})
    assert checkout.check("node --test") == {"a.test.js > s > 1": "passed", "a.test.js > s > 2": "failed"}
    assert checkout.tests["a.test.js > s > 2"].message == "did not finish"


@pytest.mark.parametrize("files", [{}, {"a.test.js": HEAD}, {"a.test.js": "process.exit(0)"}])
def test_no_tests_is_an_empty_report(checkout, files):
    checkout.write(files)
    assert checkout.check("node --test") == {}


def test_tests_see_the_users_options_and_nested_runs_stay_out(checkout):
    source = """
        test('chosen', () => {
          assert.strictEqual(process.env.NODE_OPTIONS, '--no-warnings');
          assert.strictEqual(require('child_process').spawnSync('node', ['inner.js']).status, 1);
        });
        test('deselected', () => {});
    """
    checkout.write({"a.test.js": HEAD + source, "inner.js": HEAD + SUITE})
    statuses = checkout.check("node --test --test-name-pattern=chosen", NODE_OPTIONS="--no-warnings")
    assert statuses == {"a.test.js > chosen": "passed"}


def test_without_isolation(checkout):
    checkout.write({"a.test.js": HEAD + "test('one', () => {});", "b.test.js": "(", "c.test.js": ""})
    statuses = checkout.check("node --test --experimental-test-isolation=none")
    if "bad option" in checkout.output:
        pytest.skip("needs Node 22.8 or later")
    assert statuses == {"a.test.js > one": "passed", "b.test.js": "failed"}


def test_a_script_that_calls_run_counts_each_test_once(checkout):
    runner = "require('node:test').run({ files: [require.resolve('./a.js')] }).resume();"
    checkout.write({"a.js": HEAD + "test('one', () => {});", "all.js": runner})
    assert checkout.check("node all.js") == {"a.js > one": "passed"}


def test_other_node_programs_are_left_alone(checkout):
    assert checkout.check("node -p 6*7") is None
    assert checkout.output == "42\n"
