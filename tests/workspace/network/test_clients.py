"""Real programs, told of the proxy only by `proxy_environment`."""

import asyncio
import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
import zipfile
from importlib.util import find_spec

import pytest

from jumar.workspace.network.proxy import FilteringProxy, proxy_environment
from support.network import Grants, Site, certificate


@pytest.fixture
def grants():
    return Grants({"127.0.0.2": "named"})


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
async def run(grants, environ, project):
    proxy, listener = FilteringProxy(grants.gate, {}, grants.resolve), socket.create_server(("127.0.0.1", 0))
    proxy.serve(listener)
    env = environ | proxy_environment(listener.getsockname()[1])
    env |= {"PIP_CONFIG_FILE": "/dev/null", "UV_NO_CONFIG": "1", "GIT_CONFIG_NOSYSTEM": "1"}
    env["npm_config_globalconfig"] = str(project / "no-npmrc")

    async def run(*command):
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed")
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 120}
        return await asyncio.to_thread(subprocess.run, command, env=env, cwd=project, **options)

    yield run
    await proxy.aclose()


async def test_curl_reaches_only_what_is_granted(run, grants, site):
    with Site("127.0.0.3") as other, Site("127.0.0.1") as own:
        site.pages["/"], own.pages["/"] = b"granted\n", b"own\n"
        output = (await run("curl", "-s", site.url, other.url, site.url, own.url)).stdout.splitlines()
    assert output[::2] == ["granted", "granted"] and output[3] == "own"
    assert "refused a connection to 127.0.0.3" in output[1] and other.requests == []
    assert [host for host, _ in grants.asked] == ["127.0.0.2", "127.0.0.3", "127.0.0.2"]


async def test_curl_tunnels_tls(run, grants, tmp_path):
    tls, trusted = certificate(tmp_path, "localhost")
    grants.reach["localhost"], grants.names["localhost"] = "named", ["127.0.0.2"]
    with Site(tls=tls) as site:
        site.pages["/"] = b"x" * 3_000_000
        url = f"https://localhost:{site.port}/"
        result = await run("curl", "-sS", "--noproxy", "", "--cacert", trusted, url)
    assert (result.returncode, len(result.stdout)) == (0, 3_000_000)


async def test_git_lists_a_remote(run, grants, site):
    site.pages["/r/info/refs?service=git-upload-pack"] = b"a" * 40 + b"\trefs/heads/main\n"
    assert "refs/heads/main" in (await run("git", "ls-remote", f"{site.url}/r")).stdout
    assert grants.asked


@pytest.mark.parametrize("installer", ["pip", "uv"])
async def test_a_python_package_installs_once_granted(run, grants, site, project, installer):
    if not find_spec(installer):
        pytest.skip(f"{installer} is not installed")
    wheel, name = io.BytesIO(), "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "ANSWER = 42")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    site.pages[f"/{name}"] = wheel.getvalue()
    site.pages["/tiny/"] = 200, {"Content-Type": "text/html"}, f'<a href="/{name}">{name}</a>'.encode()
    tool = ["pip", "--disable-pip-version-check"] if installer == "pip" else ["uv", "pip"]
    command = [sys.executable, "-m", *tool, "install", "--target=lib", f"--index-url={site.url}", "tiny"]
    granted, grants.reach = grants.reach, {}
    assert (await run(*command)).returncode != 0 and site.requests == []
    grants.reach = granted
    result = await run(*command)
    assert result.returncode == 0, result.stdout
    assert (project / "lib/tiny.py").read_text() == "ANSWER = 42"


@pytest.mark.parametrize(("address", "proxied"), [("127.0.0.2", True), ("127.0.0.1", False)])
async def test_an_npm_package_installs(run, grants, project, dead_port, address, proxied):
    manifest, tarball = {"name": "tiny", "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        entry, data = tarfile.TarInfo("package/package.json"), json.dumps(manifest).encode()
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    (project / "package.json").write_text("{}")
    (project / ".npmrc").write_text(f"proxy=http://127.0.0.1:{dead_port}\nfetch-retries=0\n")
    with Site(address) as site:
        versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{site.url}/tiny.tgz"}}}
        listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        site.pages |= {"/tiny": json.dumps(listing).encode(), "/tiny.tgz": tarball.getvalue()}
        result = await run(
            "npm", "install", "--no-audit", "--no-update-notifier", f"--registry={site.url}", "tiny"
        )
    assert result.returncode == 0, result.stdout
    assert json.loads((project / "node_modules/tiny/package.json").read_text()) == manifest
    assert bool(grants.asked) == proxied
