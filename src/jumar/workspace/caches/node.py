"""Sharing with npm, pnpm, Yarn and Corepack."""

import contextlib
import os
import re
import shutil
import sys
from pathlib import Path

from jumar.workspace.caches.mirror import Way, put
from jumar.workspace.caches.places import PLACES
from jumar.workspace.caches.seeds import PROGRAMS, PYTHON, Seeds, read_text
from jumar.workspace.policy import PathAccess, real_path

_PNPM_MANIFESTS = ("pnpm-lock.yaml", "pnpm-workspace.yaml")
_STORE_SETTING = re.compile(r"^[ \t]*store-dir[ \t]*=[ \t]*(.*\S)", re.MULTILINE)
# Switches, and a few settings that change what is installed. None can hold a credential.
_PLAIN_SETTING = re.compile(
    r"^[ \t]*((?![\w-]*(?:auth|token|pass|key|otp))[a-z][\w-]*[ \t]*=[ \t]*(?:true|false)"
    r"|(?:node-linker|install-strategy|save-prefix|script-shell|(?:public-)?hoist-pattern\[\])"
    r"[ \t]*=.*?)\s*$",
    re.MULTILINE,
)


def share_node(seeds: Seeds) -> dict[str, str]:
    corepack = seeds.place("COREPACK_HOME", f"{seeds.xdg}/node/corepack")
    seeds.sow(corepack, "corepack", ("package.json",), _choose_versions)
    yarn = seeds.place("YARN_GLOBAL_FOLDER", f"{seeds.home}/.yarn/berry")
    if "YARN_GLOBAL_FOLDER" not in seeds.env and "XDG_DATA_HOME" in seeds.env:
        yarn = f"{seeds.data}/yarn/berry"
    seeds.sow(f"{yarn}/cache", "yarn/cache", ("yarn.lock",), lambda _: "link")
    if not seeds.manifests("package.json", *_PNPM_MANIFESTS):
        return {}
    return _share_settings(seeds) | _share_pnpm(seeds)


def _share_settings(seeds: Seeds) -> dict[str, str]:
    """`~/.npmrc` is hidden for its tokens, but settings such as `ignore-scripts` must still apply."""
    path = real_path(Path(seeds.home, ".npmrc"))
    hidden = seeds.policy.access(path) is PathAccess.HIDDEN and path not in seeds.policy.unreadable
    if not hidden or any(name.lower() == "npm_config_userconfig" for name in seeds.env):
        return {}
    settings = _PLAIN_SETTING.findall(read_text(str(path)).removeprefix("\ufeff"))
    with contextlib.suppress(OSError), seeds.enter("") as cache:
        put(cache, "npmrc", "".join(f"{line}\n" for line in settings).encode())
        return {"npm_config_userconfig": f"{seeds.cache}/npmrc"}
    return {}


def _share_pnpm(seeds: Seeds) -> dict[str, str]:
    usual = f"{seeds.home}/Library/pnpm" if sys.platform == "darwin" else f"{seeds.data}/pnpm"
    home = seeds.place("PNPM_HOME", usual)
    # The versions of pnpm that it has fetched for a project's `packageManager`.
    seeds.sow(f"{home}/.tools", "pnpm/.tools", ("package.json",), _choose_tools)
    users, ours = _users_store(seeds) or f"{home}/store", f"{seeds.cache}/{PLACES['pnpm_config_store_dir']}"
    variables = {}
    if seeds.manifests(*_PNPM_MANIFESTS):
        # At its own path, the store also suits a pnpm that is not started from PATH.
        if seeds.can_substitute(users):
            seeds.substitute(users, "pnpm-store", _PNPM_MANIFESTS, lambda _: "skip")
            ours = users
        # npm warns of the second name, which is the one up to pnpm 10.
        variables = {"pnpm_config_store_dir": ours, "npm_config_store_dir": ours}
    if shutil.which("pnpm", path=seeds.env["PATH"]):
        variables["PATH"] = f"{PROGRAMS}/bin{os.pathsep}{seeds.env['PATH']}"
        variables |= {"JUMAR_PYTHON": PYTHON[0], "JUMAR_PNPM_STORE": users}
    return variables


def _users_store(seeds: Seeds) -> str | None:
    """As the user has set it. The project's own settings do not count, since commands can write them."""
    settings = [seeds.env.get(f"{tool}_config_store_dir", "") for tool in ("pnpm", "npm")]
    for path in (f"{seeds.home}/.npmrc", f"{seeds.config}/pnpm/rc"):
        settings += _STORE_SETTING.findall(read_text(path))
    paths = (seeds.expand_home(setting) for setting in settings)
    return next((os.path.normpath(path) for path in paths if os.path.isabs(path)), None)


def _choose_versions(path: tuple[str, ...]) -> Way:
    return "copy" if len(path) < 3 else "link"


def _choose_tools(path: tuple[str, ...]) -> Way:
    return "mirror" if len(path) < 2 else "link"
