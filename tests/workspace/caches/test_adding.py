"""Each package manager adds a package in the sandbox, between two that the user adds on the host."""

import hashlib
import json
import os
import sys
from urllib.parse import urlsplit

import pytest

from jumar.workspace.caches.configure import configure_caches
from jumar.workspace.caches.programs.pnpm_store import set_store
from jumar.workspace.policy import PathAccess, SandboxPolicy
from support.packages import python_wheel, serving, tarball
from support.runs import needs, needs_bubblewrap, needs_landlock, write

NAMES = ("first", "second", "third")
PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = []\n'


@pytest.fixture
def registry(tmp_path, environ):
    """Serves each of NAMES as npm's registry and as Python's index would. Yields its URL."""
    served = tmp_path / "served"
    with serving(served) as url:
        for name in NAMES:
            manifest = {"name": name, "version": "1.0.0"}
            packed = tarball({"package/package.json": json.dumps(manifest), "package/index.js": ""})
            manifest["dist"] = {"tarball": f"{url}/-/{name}.tgz", "shasum": hashlib.sha1(packed).hexdigest()}
            listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
            listing["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}
            write(served, {name: json.dumps(listing), f"-/{name}.tgz": packed})
            wheel = f"{name}-1-py3-none-any.whl"
            write(served, {f"simple/{name}/{wheel}": python_wheel(name)})
        environ |= {"npm_config_registry": url, "npm_config_audit": "false", "YARN_ENABLE_TELEMETRY": "0"}
        environ |= {"npm_config_update_notifier": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        environ |= dict.fromkeys(["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], f"{url}/simple")
        yield url


def ports(url):
    return (urlsplit(url).port,)


@pytest.mark.parametrize(
    ("program", "node", "sandbox"),
    [
        pytest.param("npm", "node", "auto", marks=needs("npm")),
        pytest.param("pnpm", "node", "bubblewrap", marks=[needs("pnpm"), needs_bubblewrap]),
        pytest.param("pnpm", "node", "landlock", marks=[needs("pnpm"), needs_landlock, pytest.mark.extended]),
        pytest.param("yarn", "node", "auto", marks=needs("yarn")),
        pytest.param(
            "yarn-berry", "yarn-berry node", "auto", marks=[needs("yarn-berry"), pytest.mark.extended]
        ),
    ],
)
async def test_javascript(inside, outside, project, registry, program, node):
    settings = f"npmRegistryServer: {registry}\nunsafeHttpWhitelist: [127.0.0.1]\n"
    write(project, {"package.json": "{}", ".yarnrc.yml": settings, ".yarnrc": f'registry "{registry}"\n'})
    load = f"""{node} -e 'require("first"); require("second")'"""
    outside(f"{program} add first")
    await inside(f"{program} add second; {load}", ports=ports(registry))
    outside(f"{load}; {program} add third")
    assert list(json.loads((project / "package.json").read_text())["dependencies"]) == list(NAMES)
    assert not (project / ".pnpm-store").exists()


@needs("pnpm")
async def test_the_users_pnpm_takes_over_what_was_first_installed_inside(inside, outside, project, registry):
    write(project, {"package.json": "{}"})
    await inside("pnpm add first", ports=ports(registry))
    outside("""pnpm add second; node -e 'require("first"); require("second")'""")


@pytest.mark.parametrize(
    ("line", "store"),
    [
        ("storeDir: /a b/store/v3", "/a b/store"),
        ("storeDir: '/it''s: here/v10'", "/it's: here"),
        ('  "storeDir": "/a\\"b/é/v10",', '/a"b/é'),
        ("storeDir:", None),
    ],
)
def test_pnpms_record_of_its_store_in_each_form(tmp_path, line, store):
    write(tmp_path, {"record": f"before\n{line}\nafter\n"})
    assert set_store(tmp_path / "record", "/ours") == store
    assert set_store(tmp_path / "record", "/users", only_from="/another") is None
    assert set_store(tmp_path / "record", "/users", only_from="/ours") == (store and "/ours")


@pytest.mark.parametrize(
    ("prepare", "add", "run"),
    [
        pytest.param(
            f"{sys.executable} -m venv --without-pip .venv",
            f"{sys.executable} -m pip --python .venv install",
            ".venv/bin/",
            id="pip",
        ),
        pytest.param("true", "uv add", "uv run ", marks=needs("uv"), id="uv"),
    ],
)
async def test_python(inside, outside, project, registry, prepare, add, run):
    write(project, {"pyproject.toml": PYPROJECT})
    outside(f"{prepare}; {add} first")
    assert "first ran" in await inside(f"{add} second; {run}first", ports=ports(registry))
    assert "second ran" in outside(f"{run}second; {add} third; {run}third")


@needs("poetry")
async def test_poetry_with_its_environment_outside_the_project(
    inside, outside, project, home, registry, environ
):
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{registry}/simple"\n'
    write(project, {"pyproject.toml": f"{PYPROJECT}[tool.poetry]\npackage-mode = false\n{source}"})
    environ |= {"POETRY_VIRTUALENVS_OPTIONS_NO_PIP": "true", "POETRY_KEYRING_ENABLED": "false"}
    outside("poetry add first")
    [own] = (home / ".cache/pypoetry/virtualenvs").iterdir()
    write(own.parent, {"other-abcdefgh-py3.11/file": ""})
    script = f"poetry add second; poetry run first; ! rm {own.parent}/other*/file"
    assert "first ran" in await inside(script, ports=ports(registry), changes=own)
    assert "second ran" in outside(f"{own}/bin/second; poetry add third")

    # A session that may not write the project may not write its environment.
    policy, variables = configure_caches(
        home / "cache", SandboxPolicy(project, {project: PathAccess.READ}), environ, print
    )
    assert policy.access(own) is PathAccess.READ and variables["POETRY_VIRTUALENVS_PATH"] == str(own.parent)


@pytest.mark.parametrize(
    ("prepare", "run", "kept_in"),
    [
        pytest.param("hatch env create", "hatch run", "hatch/env", marks=needs("hatch"), id="hatch"),
        pytest.param(
            "PDM_CHECK_UPDATE=false PDM_VENV_IN_PROJECT=false pdm venv create",
            "pdm run",
            "pdm/venvs",
            marks=needs("pdm"),
            id="pdm",
        ),
    ],
)
async def test_an_environment_in_the_home_directory_is_found(
    inside, outside, project, home, prepare, run, kept_in
):
    hatch = '[tool.hatch.envs.default]\nskip-install = true\ninstaller = "uv"\n'
    write(project, {"pyproject.toml": PYPROJECT + hatch})
    outside(prepare)
    directory = home / ".local/share" / kept_in
    await inside(f"""{run} python -c 'import sys; open(sys.prefix + "/added", "w")'""", changes=directory)
    assert any("added" in names for _, _, names in os.walk(directory))
