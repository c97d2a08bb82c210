"""The real tools in the real sandbox, with packages that the tests make and a home that is read-only."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jumar.core.workspace import finish
from jumar.workspace.caches import cache_environment
from jumar.workspace.policy import Access, Policy
from jumar.workspace.select import open_workspace
from support.runs import needs, write

CREDENTIALS = (".cargo/credentials.toml", ".npmrc", ".m2/settings.xml", ".cache/huggingface/token")
QUICK_JAVA = "JDK_JAVA_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'"


def tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path, environ):
    return tmp_path / "home"


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "state/cache").mkdir(parents=True)
    return tmp_path / "state/cache"


@pytest.fixture
def outside(project, environ):
    """As the user, before the session."""

    def run(script, cwd=project):
        done = subprocess.run(["bash", "-ec", script], cwd=cwd, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture
def inside(project, home, cache, environ):
    """In a new session."""

    async def run(script, cache=cache):
        write(home, dict.fromkeys(CREDENTIALS, "hush"))
        rules = {cache.parent: Access.HIDDEN, cache: Access.WRITE}
        rules |= {home / name: Access.HIDDEN for name in CREDENTIALS}
        before, output = contents(home), bytearray()
        env = cache_environment(cache, project, environ, show=pytest.fail)
        workspace = await open_workspace(Policy(project, rules), "auto", environ, print)
        try:
            if workspace.sandbox == "none":
                pytest.skip("no sandbox works here")
            end = await finish(await workspace.shell(f"set -e; {script}", output.extend, env=env), 120)
        finally:
            await workspace.aclose()
        assert end and end.code == 0, output.decode()
        assert contents(home) == before
        assert not any(b"hush" in data for data in contents(cache).values() if len(data) < 10)
        return output.decode()

    return run


@pytest.fixture
def wheel(tmp_path):
    files = {
        "tiny.py": "def main(): print('tiny ran')",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
        "tiny-1.dist-info/RECORD": "",
    }
    write(tmp_path, {"wheels/tiny-1-py3-none-any.whl": zipped(files)})
    return tmp_path / "wheels/tiny-1-py3-none-any.whl"


@needs("pip")
async def test_pip(inside, wheel, cache):
    output = await inside(f"pip install --no-index --target $TMPDIR/lib {wheel}; pip cache dir")
    assert "cache has been disabled" not in output and str(cache) in output


@needs("uv")
async def test_uv(inside, wheel, project):
    script = f"uv venv -q; uv pip install --offline {wheel}; uv tool run --offline --from {wheel} tiny"
    output = await inside(script)
    assert "tiny ran" in output and "warning" not in output and os.listdir(project) == [".venv"]


@needs("poetry")
async def test_poetry(inside, project, cache):
    write(project, {"pyproject.toml": "[tool.poetry]\npackage-mode = false\n"})
    assert str(cache) in await inside("poetry run python -c 'import sys; print(sys.prefix)'")
    assert os.listdir(project) == ["pyproject.toml"]


@pytest.mark.parametrize(
    ("script", "lock"),
    [
        pytest.param(
            "npx --offline --yes --package {0} tiny; npm i --offline {0}",
            "package-lock.json",
            marks=needs("npm"),
        ),
        pytest.param("yarn add --offline file:{0}; yarn tiny", "yarn.lock", marks=needs("yarn")),
        pytest.param("pnpm add --offline {0}; pnpm exec tiny", "pnpm-lock.yaml", marks=needs("pnpm")),
    ],
)
async def test_node(inside, project, tmp_path, cache, script, lock):
    manifest = json.dumps({"name": "tiny", "version": "1.0.0", "bin": "tiny.js"})
    files = {"package/package.json": manifest, "package/tiny.js": "#!/usr/bin/env node\nconsole.log('ran!')"}
    write(tmp_path, {"tiny.tgz": tarball(files), "project/package.json": "{}"})
    output = await inside(script.format(tmp_path / "tiny.tgz"))
    assert "ran!" in output and "Unknown env config" not in output and contents(cache)
    assert set(os.listdir(project)) <= {"package.json", "node_modules", lock}


@needs("cargo")
@needs("git")
@pytest.mark.parametrize("in_home", [False, True])
async def test_cargo_has_the_users_crates_checkouts_and_config(
    inside, outside, project, home, tmp_path, environ, in_home
):
    def crate(name, more=""):
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n{more}'
        return {"Cargo.toml": manifest, "src/lib.rs": "pub fn one() -> u8 { 1 }"}

    served, repository = tmp_path / "served", tmp_path / "repository"
    write(repository, crate("cloned"))
    outside("git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a", repository)
    packed = tarball({f"tiny-1.0.0/{name}": text for name, text in crate("tiny").items()})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(packed).hexdigest()
    uses = f'tiny = {{ version = "1", registry = "own" }}\ncloned = {{ git = "file://{repository}" }}'
    write(project, crate("app", f"[dependencies]\n{uses}"))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        write(served, {"config.json": json.dumps({"dl": url}), "ti/ny/tiny": json.dumps(entry)})
        write(served, {"tiny/1.0.0/download": packed})
        # The alias breaks if the file is read twice.
        config = f'[registries.own]\nindex = "sparse+{url}/"\n[alias]\nmine = ["check", "--offline"]'
        if in_home:
            environ["CARGO_HOME"] = str(tmp_path / ".cargo")
        write(tmp_path if in_home else home, {".cargo/config.toml": config})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            outside("cargo fetch")
        finally:
            server.shutdown()
    shutil.rmtree(repository)
    output = await inside("cargo mine; rm -r $CARGO_HOME/git/checkouts Cargo.lock; cargo mine")
    assert "Checking tiny" in output and "Checking cloned" in output and "warning" not in output


@needs("go")
async def test_go_has_the_users_modules_and_can_add_more(inside, outside, project, home, tmp_path, environ):
    for name in ("old", "new"):
        module = f"a.test/{name}"
        files = {"go.mod": f"module {module}\n", "a.go": f"package {name}\n"}
        archive = zipped({f"{module}@v1.0.0/{file}": text for file, text in files.items()})
        version = {"v1.0.0.mod": files["go.mod"], "v1.0.0.info": '{"Version": "v1.0.0"}', "list": "v1.0.0"}
        write(tmp_path / f"proxy/{module}/@v", {**version, "v1.0.0.zip": archive})
    environ |= {"GOPROXY": f"file://{tmp_path}/proxy", "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    write(project, {"go.mod": "module app\ngo 1.21\n", "a.go": 'package app\nimport _ "a.test/old"\n'})
    outside("go telemetry off || true; go get a.test/old@v1.0.0")
    await inside("GOPROXY=off go build ./...; go get a.test/new@v1.0.0")

    # The user empties their cache. No dead link may stand in the way of a new download.
    shutil.rmtree(home / "go")
    await inside("rm -r $GOMODCACHE/a.test/old*; go build ./...; GOPROXY=off go mod download a.test/new")


@needs("mvn")
@pytest.mark.parametrize("name", ["cache", "with space"])
async def test_maven_has_the_users_repository_and_can_add_more(inside, project, home, tmp_path, cache, name):
    def pom(artifact, parent=None, more=""):
        def named(artifact):
            return f"<groupId>g</groupId><artifactId>{artifact}</artifactId><version>1</version>"

        parent = f"<parent>{named(parent)}</parent>" if parent else ""
        body = f"{parent}{named(artifact)}<packaging>pom</packaging>{more}"
        return f"<project><modelVersion>4.0.0</modelVersion>{body}</project>"

    write(tmp_path, {"served/g/new/1/new-1.pom": pom("new")})
    had = {"old-1.pom": pom("old", "new"), "_remote.repositories": "old-1.pom>hidden-mirror=\n"}
    write(home / ".m2/repository/g/old/1", had)
    served = f"<repository><id>central</id><url>file://{tmp_path}/served</url></repository>"
    write(project, {"pom.xml": pom("app", "old", f"<repositories>{served}</repositories>")})
    (cache := cache.with_name(name)).mkdir(exist_ok=True)
    await inside(f"{QUICK_JAVA} mvn -B -o -Daether.offline.protocols=file validate", cache)
    assert (cache / "maven/.m2/repository/g/new/1/new-1.pom").is_file()
    assert os.listdir(project) == ["pom.xml"]


@needs("ccache")
@needs("cc")
async def test_ccache(inside, project, cache):
    write(project, {"a.c": "int a;"})
    await inside("ccache cc -c a.c")
    assert contents(cache / "ccache")


@needs("gradle")
async def test_gradle(inside, project, cache):
    write(project, {"build.gradle": "task hello { doLast { println 'ran!' } }", "settings.gradle": ""})
    assert "ran!" in await inside("gradle --offline --no-daemon hello") and contents(cache / "gradle")


async def test_gradles_wrapper_can_lock_the_users_distribution(inside, project, home):
    dist = "wrapper/dists/gradle-9-bin/abc"
    write(home / ".gradle", {f"{dist}/gradle-9/bin": "run", f"{dist}/a.lck": "", "caches/modules-2/a": "jar"})
    write(project, {"gradlew": ""})
    script = f"cd $GRADLE_USER_HOME/{dist}; echo >a.lck; cat gradle-9/bin $GRADLE_RO_DEP_CACHE/modules-2/a"
    assert await inside(script) == "runjar"


@pytest.mark.parametrize("manifest", ["backend/pyproject.toml", "lone.py"])
async def test_browsers_and_models_stay_readable_and_unwritable(inside, project, home, manifest):
    write(project, {manifest: ""})
    write(
        home / ".cache", {"ms-playwright/chromium-1/a": "browser", "huggingface/hub/models--a/b/c": "model"}
    )
    files = "$PLAYWRIGHT_BROWSERS_PATH/chromium-1/a $HF_HUB_CACHE/models--a/b/c"
    script = f"cat {files}; echo | tee {files} &>/dev/null || echo -n ' kept'"
    script += (
        "; touch $HF_HUB_CACHE/models--a/b/d 2>/dev/null && echo -n ' added'; mkdir -p $XDG_CACHE_HOME/a"
    )
    assert await inside(script) == "browsermodel kept" + (" added" if manifest != "lone.py" else "")


def test_nothing_is_seeded_without_a_manifest(project, home, cache, environ):
    write(home, {".cargo/config.toml": "", "go/pkg/mod/cache/download/a": "", ".m2/repository/a": ""})
    cache_environment(cache, project, environ)
    assert not os.listdir(cache)


def test_a_later_download_arrives_and_nothing_else_causes_work(project, home, cache, environ):
    write(project, {"Cargo.toml": ""})
    write(home / ".cargo", {"registry/cache/r/a.crate": "a"})
    crates = cache / "cargo/registry/cache/r"
    cache_environment(cache, project, environ)
    (crates / "a.crate").unlink()
    cache_environment(cache, project, environ)
    assert not os.listdir(crates)
    write(home / ".cargo", {"registry/cache/r/b.crate": "b", ".global-cache": "as cargo does"})
    cache_environment(cache, project, environ)
    assert (crates / "b.crate").read_text() == "b"


@pytest.mark.parametrize(
    "planted",
    [".seeded-cargo", "cargo", "cargo/git", "cargo/git/db/r/HEAD", "cargo/git/db/r/objects/info/alternates"],
)
def test_a_link_in_the_cache_is_never_followed(project, home, cache, environ, tmp_path, planted):
    write(project, {"Cargo.toml": ""})
    write(home / ".cargo/git/db/r", {"HEAD": "theirs", "objects/a": ""})
    write(other := tmp_path / "other", {"file": "mine"})
    (cache / planted).parent.mkdir(parents=True, exist_ok=True)
    (cache / planted).symlink_to(other if planted in ("cargo", "cargo/git") else other / "file")
    said = []
    cache_environment(cache, project, environ, show=said.append)
    assert os.listdir(other) == ["file"] and (other / "file").read_text() == "mine"
    assert len(said) == (planted == "cargo")
