"""Makes the user's Maven and Gradle downloads available in the sandbox."""

import os
import re
import shutil
from pathlib import Path

from jumar.workspace.caches.private_cache import MirrorAction, PrivateCache, read_text

_GRADLE_MANIFESTS = ("gradlew", "build.gradle", "build.gradle.kts")


def configure(cache: PrivateCache) -> dict[str, str]:
    return _configure_maven(cache) | _configure_gradle(cache)


def _configure_maven(cache: PrivateCache) -> dict[str, str]:
    options = cache.env.get("MAVEN_OPTS", "")
    home = f"{cache.home}/.m2"
    configured = re.findall(r"-Dmaven\.repo\.local=(\S+)", options)
    user_repository = configured[-1] if configured else f"{home}/repository"

    def choose_home(path: tuple[str, ...]) -> MirrorAction:
        return _choose_wrapper(path) if path != ("toolchains.xml",) else "link"

    def choose(path: tuple[str, ...]) -> MirrorAction:
        # Without a record of its origin, an artifact is accepted whichever mirror the hidden settings named.
        if path[-1].endswith((".repositories", ".lastUpdated", "resolver-status.properties", ".sha1")):
            return "skip"
        installed = os.access(os.path.join(user_repository, *path[:-2], "maven-metadata-local.xml"), os.F_OK)
        return "copy" if installed or path[-1].startswith("maven-metadata") else "mirror"

    cache.populate(home, "maven/.m2", ("pom.xml",), choose_home, f"{home}/wrapper/dists")
    if os.access(user_repository, os.F_OK) and cache.manifests("pom.xml") and _has_old_maven(cache):
        cache.populate(user_repository, "maven/.m2/repository", ("pom.xml",), choose, f"{cache.root}/target")
    # Maven stops at a settings.xml that it cannot read, so it gets a home without one.
    properties = [
        f"-Duser.home={cache.path}/maven",
        f"-Dmaven.repo.local={cache.path}/maven/.m2/repository",
        f"-Dmaven.repo.local.tail={user_repository}",
    ]
    if not re.search(r"\s", cache.path + user_repository):
        return {"MAVEN_OPTS": " ".join([options, *properties]).strip()}
    if not cache.manifests("pom.xml"):
        return {}
    # MAVEN_OPTS cannot quote a space. JAVA_TOOL_OPTIONS can, but every JVM prints a line about it.
    arguments = [cache.env.get("JAVA_TOOL_OPTIONS", ""), *(f'"{option}"' for option in properties)]
    rest = re.sub(r"-Dmaven\.repo\.local=\S+", "", options)
    return {"JAVA_TOOL_OPTIONS": " ".join(arguments).strip(), "MAVEN_OPTS": rest}


def _has_old_maven(cache: PrivateCache) -> bool:
    """Whether Maven is before 3.9. Later ones read the user's repository as the `tail` of their own."""
    names = [read_text(path) for path in cache.manifests(".mvn/wrapper/maven-wrapper.properties")]
    if program := shutil.which("mvn", path=cache.env.get("PATH")):
        try:
            library = os.listdir(Path(os.path.realpath(program)).parent.parent / "lib")
        except OSError:
            return True  # a version manager's shim
        names += library
    return bool(re.search(r"(maven-core|apache-maven)-3\.(x|[0-8]\.)", " ".join(names)))


def _configure_gradle(cache: PrivateCache) -> dict[str, str]:
    home = cache.env_path("GRADLE_USER_HOME", f"{cache.home}/.gradle")
    cache.populate(home, "gradle", _GRADLE_MANIFESTS, _choose_wrapper, f"{home}/wrapper/dists")
    usable = "GRADLE_RO_DEP_CACHE" not in cache.env and os.access(f"{home}/caches/modules-2", os.F_OK)
    return {"GRADLE_RO_DEP_CACHE": f"{home}/caches"} if usable else {}


def _choose_wrapper(path: tuple[str, ...]) -> MirrorAction:
    """Select the distributions of mvnw and gradlew. Their directories stay writable, for lock files."""
    if path[:2] != ("wrapper", "dists")[: len(path)] or path[-1].endswith((".lck", ".part")):
        return "skip"
    return "mirror" if len(path) < 5 else "link"
