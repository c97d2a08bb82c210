"""The packages and targets that a task runner reports as failed, also where no test's result shows it."""

import re

from jumar.core.types.checks import CheckRun
from jumar.verify.verdict.totals import is_cut

# Each captures the name of the step.
_FAILED_STEP = {
    "npm": r"^npm (?:error|ERR!) +(?:in )?workspace:? (@?[^@\s]+)",
    "pnpm": r"^(\S+ [\w:-]+): Failed$",
    "yarn": r"^\[(\S+)\]: Process exited \(exit code [1-9]",
    "turbo": r"^(\S+): +ERROR:? +command finished with error",
    "make": r"^g?make(?:\[\d+\])?: \*\*\* \[(?:\S+:\d+: )?([^\]]+)\]",
}


def newly_failed_steps(baseline: CheckRun, run: CheckRun) -> list[str]:
    """Those that did not fail in the baseline, as far as its output tells."""
    if is_cut(baseline.output):
        return []
    return sorted(_failed_steps(run) - _failed_steps(baseline))


def _failed_steps(run: CheckRun) -> set[str]:
    return {name for line in _FAILED_STEP.values() for name in re.findall(line, run.output, re.MULTILINE)}
