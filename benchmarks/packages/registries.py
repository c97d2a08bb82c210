"""Shell commands that get a source archive from a registry, through the registry's own client."""

import shlex
import sys
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def download(source: str, name: str, version: str, scratch: Path, work: Path) -> str:
    """A command that downloads the archive into `scratch` and unpacks it into the current directory."""
    registry, _, release = source.partition("/")
    if registry == "pypi":
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name]
        get, archive = shlex.join([*pip, f"{name}=={version}"]), "*.tar.gz"
    elif registry == "npm":
        get, archive = shlex.join(["npm", "pack", f"{name}@{version}"]), "*.tgz"
    elif registry == "debian" and release:
        # Upstream's own archive, without Debian's patches and without signatures.
        get, archive = _apt_source(name, version, release, work / ".apt" / release), "*.orig.tar.*[z2]"
    else:
        raise SystemExit(f"{name}: the source must be pypi, npm or debian/RELEASE, not {source}.")
    directory = shlex.quote(str(scratch))
    return f"(cd {directory} && {get}) && tar -xf {directory}/{archive} --strip-components=1 --no-same-owner"


def _apt_source(name: str, version: str, release: str, state: Path) -> str:
    """Uses the machine's Debian mirror with lists of its own, so that the machine's apt stays as it is."""
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    sources = state / "sources.list"
    options = {
        "Dir::Etc::SourceList": sources,
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state,
    }
    apt = shlex.join(["apt-get", "-q", *(f"-o{key}={value}" for key, value in options.items())])
    entry = f'"deb-src [signed-by={KEYRING}] $mirror" {shlex.quote(release)} main'
    steps = [
        "mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -1)",
        ': "${mirror:?apt knows no Debian mirror. Run apt-get update.}"',
        f"echo {entry} > {shlex.quote(str(sources))}",
        f"{apt} update",
        f"{apt} source --download-only --tar-only --only-source {shlex.quote(f'{name}={version}')}",
    ]
    return " && ".join(steps)
