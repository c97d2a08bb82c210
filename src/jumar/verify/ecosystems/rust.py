"""Rust: `cargo test`."""

import re
import tomllib
from collections.abc import Iterator

from jumar.verify.ecosystems.base import Candidate, Ecosystem, OutputReader, Strength
from jumar.verify.ecosystems.project import Project
from jumar.verify.runners import cargo

_INLINE_TESTS = re.compile(r"(?ms)^[ \t]*#\[(?:cfg\(test\)|test)\].*|^[ \t]*//[/!] *```.*?```")


def _detect(project: Project) -> Iterator[Candidate]:
    if project.read("Cargo.toml"):
        yield Candidate("cargo test --no-fail-fast", "Cargo.toml", Strength.DECLARED)


def _cargo(text: str) -> object:
    manifest = tomllib.loads(text)
    targets = [manifest.get("lib", {}), manifest.get("package", {}), *manifest.get("bin", [])]
    switches = [
        target[key]
        for target in targets
        for key in ("test", "doctest", "harness", "autotests")
        if key in target
    ]
    return [manifest.get("test"), switches]


ECOSYSTEM = Ecosystem(
    name="rust",
    suffixes=(".rs",),
    detect=_detect,
    test_globs=("tests.rs",),
    setup_globs=("**/.cargo/config", "**/.cargo/config.toml", "**/.config/nextest.toml"),
    setup_sections={"Cargo.toml": _cargo},
    inline_tests={".rs": lambda text: "\n".join(_INLINE_TESTS.findall(text))},
    readers=(OutputReader(cargo.SIGN, cargo.read, manifest="Cargo.toml"),),
)
