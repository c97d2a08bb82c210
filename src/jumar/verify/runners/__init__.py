"""Per-test results from any check command: `instrument` before it runs, `read_results` after."""

from jumar.verify.runners.environment import instrument
from jumar.verify.runners.reading import read_results

__all__ = ["instrument", "read_results"]
