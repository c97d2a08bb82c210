"""The JavaScript record's parts that only read files."""

import json
from types import SimpleNamespace

import pytest

from jumar.core.types.checks import CheckRun, RunnerCommand, TestReport, TestResult
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import TEST_GLOBS, open_project
from jumar.verify.ecosystems.base import CheckLaunch
from jumar.verify.ecosystems.node import ECOSYSTEM
from jumar.verify.protection.check_files import find_check_files


def scripts(**lines):
    return {"scripts": {name.replace("_", ":"): line for name, line in lines.items()}}


def as_text(content):
    return content if isinstance(content, str) else json.dumps(content)


def project_with(root, files, programs=("npm", "pnpm", "yarn", "bun"), inside="."):
    (root / ".git").mkdir()
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else as_text(content).encode())
    root /= inside
    workspace = SimpleNamespace(
        root=root,
        environment={},
        resolve=lambda path: root / path,
        open=lambda path: path.open("rb"),
        which=lambda name: f"/bin/{name}" if name in programs else None,
    )
    return open_project(workspace)


def detected(project):
    return next((candidate.command for candidate in ECOSYSTEM.detect(project)), None)


JEST = scripts(test="jest")
MEMBERS = {
    "packages/a/package.json": {"name": "@x/a", **scripts(test="vitest run", build="tsc")},
    "packages/b/package.json": {"name": "@x/b", **scripts(test="mocha")},
    "examples/c/package.json": {"name": "c", **scripts(test="ava")},
}
LISTED = {"workspaces": ["./packages/*"]}
PNPM = {"pnpm-workspace.yaml": "\ufeffpackages:\r\n  - 'packages/*' # all\r\nlinkWorkspacePackages: true\r\n"}


@pytest.mark.parametrize(
    ("package", "files", "command"),
    [
        (json.dumps(JEST).encode("utf-16"), {}, "npm test"),
        ({**JEST, "packageManager": "pnpm@9.1.0"}, {"package-lock.json": ""}, "pnpm test"),
        (JEST, {"yarn.lock": ""}, "yarn test"),
        (JEST, {"yarn.lock": "", "node_modules/.package-lock.json": ""}, "npm test"),
        (JEST, {"bun.lock": ""}, "bun run test"),
        (scripts(test='echo "Error: no test specified" && exit 1'), {"a.test.js": ""}, "node --test"),
        (scripts(test="echo start && jest"), {}, "npm test"),
        (scripts(test="jest --watch", test_ci="jest"), {}, "npm run test:ci"),
        (scripts(test="react-scripts test"), {}, "CI=true npm test"),
        (scripts(test="ng test"), {}, "npm test -- --watch=false"),
        (
            scripts(pretest="eslint .", test="tape t.js", posttest="npx npm audit"),
            {},
            "npm run pretest && npm test --ignore-scripts",
        ),
        (scripts(test="npm run unit", unit="tape t.js", posttest="aud"), {}, "npm run unit"),
        ({"devDependencies": {"vitest": "3"}}, {}, "npx --no vitest run"),
        ({"scripts": {"test": 1}, "workspaces": 2, "devDependencies": []}, {}, None),
        ("[]", {}, None),
        (LISTED, MEMBERS, "npm test --workspaces --if-present"),
        (LISTED, {**MEMBERS, "yarn.lock": ""}, "npm test --workspaces --if-present"),
        (
            LISTED,
            {**MEMBERS, "yarn.lock": "", ".yarnrc.yml": ""},
            "yarn workspaces foreach --all --parallel run test",
        ),
        (scripts(build="tsc"), MEMBERS | PNPM, "pnpm -r --no-bail test"),
        (
            scripts(pretest="tsc", test="pnpm --color -r run test"),
            MEMBERS | PNPM,
            "pnpm run pretest && pnpm --no-bail --color -r run test",
        ),
        (scripts(test="turbo run test"), MEMBERS | PNPM, "pnpm test --continue"),
        (LISTED | scripts(test="lerna run test"), MEMBERS, "npm test -- --no-bail"),
    ],
)
def test_the_command_is_found(tmp_path, package, files, command):
    assert detected(project_with(tmp_path, {"package.json": package, **files})) == command


def test_a_workspace_package_uses_the_manager_of_its_monorepo(tmp_path):
    project = project_with(tmp_path, {"package.json": {}, **MEMBERS, **PNPM}, inside="packages/a")
    assert detected(project) == "pnpm test"


@pytest.mark.parametrize(("line", "command"), [("jest", "npm test"), ("pnpm lint && jest", "pnpm test")])
def test_npm_stands_in_for_a_missing_manager_where_it_can(tmp_path, line, command):
    files = {"package.json": scripts(test=line), "node_modules/.modules.yaml": ""}
    assert detected(project_with(tmp_path, files, programs=["npm"])) == command


def test_a_broken_package_json_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"package\.json cannot be read"):
        detected(project_with(tmp_path, {"package.json": "{"}))


def test_pnpm_switches_only_to_a_version_that_it_has(tmp_path):
    (tmp_path / "package.json").write_text('{"packageManager": "pnpm@9.1.0+sha512.ab"}')

    def switches(scratch):
        launch = CheckLaunch("pnpm test", tmp_path, tmp_path / scratch, {"HOME": str(tmp_path)})
        return "NPM_CONFIG_MANAGE_PACKAGE_MANAGER_VERSIONS" not in ECOSYSTEM.instrument(launch)

    assert not switches("first")
    (tmp_path / ".local/share/pnpm/.tools/pnpm/9.1.0/bin").mkdir(parents=True)
    assert switches("second")


def reached(check, files):
    return find_check_files(check, lambda path: as_text(files.get(path, "")), list(files))


ROOT = LISTED | scripts(lint="L", prelint="P", test_a="A", test_b="B", test_b_deep="D", loop="npm run loop")
TURBO = {"turbo.json": {"tasks": {"test": {"dependsOn": ["^build"]}, "build": {"dependsOn": ["build"]}}}}


@pytest.mark.parametrize(
    ("check", "lines"),
    [
        ("npm run lint -- --fix 'a b'", ["P", "L --fix 'a b'"]),
        ("npm --silent run-script test:a", ["A"]),
        ("yarn test:a --ci", ["A --ci"]),
        ("bun run test:a", ["A"]),
        ("bun test", []),
        ("node --run test:a", ["A"]),
        ("npm run loop", ["npm run loop"]),
        ("npm run missing", []),
        ("npx --no -- run-s 'test:*'", ["A", "B"]),
        ("npm-run-all -p test:a -s 'test:b:**'", ["A", "D"]),
        ("concurrently -n x,y 'npm:test:b*' 'pnpm test:a'", ["B", "D", "A"]),
        ("cross-env A='x y' nyc --reporter lcov c8 -r text yarn run test:a", ["A"]),
        ("pnpm exec dotenv -e .env -- npm run test:a", ["A"]),
        ("npm t --workspaces", ["vitest run", "mocha"]),
        ("npm test -w packages/b", ["mocha"]),
        ("npm --prefix examples/c test", ["ava"]),
        ("cd packages/b/src && pnpm test", ["mocha"]),
        ("pnpm -r --no-bail test", ["vitest run", "mocha"]),
        ("pnpm --filter '@x/*' run build", ["tsc"]),
        ("pnpm --filter=b test", ["mocha"]),
        ("yarn workspace @x/a test", ["vitest run"]),
        ("yarn workspaces foreach --all run test", ["vitest run", "mocha"]),
        ("turbo run test --continue", ["vitest run", "tsc", "mocha"]),
        ("lerna run test --scope @x/b", ["mocha"]),
        ("nx run-many -t build", ["tsc"]),
    ],
)
def test_the_scripts_that_a_check_runs(check, lines):
    turbo = TURBO if "turbo" in check else {}
    found = reached(check, {"package.json": ROOT, **MEMBERS, **turbo})
    assert [line for each in found.lines.values() for line in each] == lines


LINTED = {**scripts(test="npm run lint && node --test", lint="xo", docs="typedoc"), "xo": {"space": True}}


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (scripts(**LINTED["scripts"] | {"lint": "true"}), True),
        (scripts(**LINTED["scripts"], pretest="sed -i s/a/b/ a.test.js"), True),
        ({"xo": {"ignores": ["**"]}}, True),
        ({"nyc": {"lines": 0}}, True),
        (scripts(**LINTED["scripts"] | {"docs": "true", "test:e2e": "cypress"}), False),
        ({"dependencies": {"left-pad": "2"}, "prettier": {}}, False),
    ],
)
def test_which_changes_to_package_json_are_setup(change, counts):
    def setup(package):
        section = ECOSYSTEM.setup_sections["package.json"](json.dumps(package))
        return section, reached("npm test", {"package.json": package}).lines

    assert (setup(LINTED) != setup(LINTED | change)) == counts


TOOL_FILES = {
    "conf/jest.json": {"setupFilesAfterEnv": ["<rootDir>/conf/after.js"]},
    ".mocharc.yml": "require:\n  - ts-node/register\n  - ./conf/hooks\n",
    "vite.config.ts": "export default { test: { setupFiles: './conf/after.js' } }",
    **dict.fromkeys(["conf/after.js", "conf/hooks.ts", "eslint.config.js", "index.js"], ""),
    **dict.fromkeys(["checks/a.js", "lib/test.js"], ""),
}


@pytest.mark.parametrize(
    ("check", "setup", "tests"),
    [
        ("jest --config=conf/jest.json", {"conf/jest.json", "conf/after.js"}, {"lib/test.js"}),
        (
            "mocha -r conf/after 'checks/*.js'",
            {".mocharc.yml", "conf/hooks.ts", "conf/after.js"},
            {"checks/a.js"},
        ),
        ("vitest run", {"conf/after.js"}, set()),
        ("node --import ./conf/hooks.ts --test", {"conf/hooks.ts"}, {"lib/test.js"}),
        ("yarn eslint index.js && tape checks/a.js", {"eslint.config.js"}, {"checks/a.js"}),
    ],
)
def test_the_files_that_a_tool_reads(check, setup, tests):
    found = reached(check, TOOL_FILES)
    assert (found.setup_files, found.test_files) == (setup, tests)


def test_only_the_test_block_of_a_vite_config_is_setup():
    section = ECOSYSTEM.setup_sections["vite.config.ts"]
    config = (
        "export default {\n  test: {\n    coverage: { all: true },\n    exclude: [],\n  },\n  base: '/',\n}"
    )
    assert section(config) == section(config.replace("'/'", "'/app'"))
    assert section(config) != section(config.replace("[]", "['a.test.ts']"))


def test_tests_are_told_from_source():
    tests = ["test.js", "index.test-d.ts", "spec/a.js", "src/a.test.ts.snap", "packages/a/test.js"]
    source = [
        "src/commands/test.ts",
        "lib/test-results.js",
        "src/spec/parse.ts",
        "spec/api.yaml",
        "latest.js",
    ]
    assert [path for path in tests + source if path in PathPatterns(TEST_GLOBS)] == tests


NEEDS = {"package.json": {**LISTED, "devDependencies": {"jest": "29", "@x/a": "*"}}}
INSTALLED = {**NEEDS, "node_modules/jest/a": "", "node_modules/@x/a/a": ""}
UNBUILT = {"packages/a/package.json": {"name": "@x/a", "main": "./dist/a.js", **scripts(build="tsc")}}


@pytest.mark.parametrize(
    ("files", "output", "fix"),
    [
        ({**NEEDS, "yarn.lock": ""}, "/bin/sh: 1: xo: not found", "`yarn install`"),
        ({**NEEDS, "node_modules/a": ""}, "Error: Cannot find module '@x/a/sub'", "`npm install`"),
        (INSTALLED, "sh: 1: pnpm: not found", "npm install -g pnpm"),
        ({**INSTALLED, **PNPM}, "Network access disabled by the environment; can't", "`pnpm --version`"),
        (INSTALLED | UNBUILT, 'Failed to resolve entry for package "@x/a".', "packages/a && npm run build"),
        (INSTALLED, "browserType.launch: Executable doesn't exist at /x", "playwright install"),
        (INSTALLED | UNBUILT, "Error: Cannot find module './times'", None),
        (INSTALLED, "Error: Cannot find module 'never-declared'", None),
        (INSTALLED, "SyntaxError: Unexpected token", None),
        (NEEDS, "src/a.ts(1,1): error TS2322: Type 'string' is not assignable", None),
    ],
)
def test_setup_problems(tmp_path, files, output, fix):
    project = project_with(tmp_path, files, programs=["npm"])
    problem = ECOSYSTEM.diagnose("npm test", CheckRun(1, output, 0), project)
    assert fix in problem.fix if fix else problem is None


def test_a_real_failure_beside_a_missing_browser_is_work_for_the_model(tmp_path):
    tests = [TestResult(text, "failed", message=text) for text in ("Could not find Chrome", "1 !== 2")]
    project = project_with(tmp_path, INSTALLED)

    def diagnose(tests):
        return ECOSYSTEM.diagnose("jest", CheckRun(1, "", 0, TestReport("jest", tuple(tests))), project)

    assert diagnose(tests) is None
    assert "Puppeteer" in diagnose(tests[:1]).cause


def test_hundreds_of_long_names_are_run_as_whole_files(tmp_path):
    tests = [TestResult(f"a.js > {number:0500}", "failed", "a.js") for number in range(500)]
    command = RunnerCommand(str(tmp_path), ("node", "jest"), runner="jest", files=("a.js",))
    report, project = TestReport("jest", tuple(tests), commands=(command,)), project_with(tmp_path, {})
    assert len(ECOSYSTEM.select("npm test", report, tests, project).command) < 1000
    assert ECOSYSTEM.select("npm test", report, [TestResult("a.py::b", "failed", "a.py")], project) is None
