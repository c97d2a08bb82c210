"""Which files are tests by their name or folder."""

from collections.abc import Sequence

from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import ECOSYSTEMS, TEST_GLOBS
from jumar.verify.ecosystems.base import ReadFile


class NamedTests:
    """The paths that the test globs match, less the product's own modules that are only named like tests."""

    def __init__(self, read: ReadFile, files: Sequence[str]) -> None:
        self._globs = PathPatterns(TEST_GLOBS)
        finders = [ecosystem.not_tests for ecosystem in ECOSYSTEMS if ecosystem.not_tests]
        self._product = {path for find in finders for path in find(read, files)}

    def __contains__(self, path: str) -> bool:
        return path not in self._product and path in self._globs
