"""The packages and targets that a task runner reports as failed, also where no test's result shows it."""

import re

from jumar.core.checks import CheckRun
from jumar.verify.totals import is_cut

_FAILED_STEP = re.compile(
    r"(?m)^npm (?:error|ERR!) +(?:in )?workspace:? (?P<npm>@?[^@\s]+)"
    r"|^(?P<pnpm>\S+ [\w:-]+): Failed$"
    r"|^\[(?P<yarn>\S+)\]: Process exited \(exit code [1-9]"
    r"|^(?P<turbo>\S+): +ERROR:? +command finished with error"
    r"|^g?make(?:\[\d+\])?: \*\*\* \[(?:\S+:\d+: )?(?P<make>[^\]]+)\]"
)


def newly_failed_steps(baseline: CheckRun, run: CheckRun) -> list[str]:
    """Those that did not fail in the baseline, as far as its output tells."""
    if is_cut(baseline.output):
        return []
    return sorted(_failed_steps(run) - _failed_steps(baseline))


def _failed_steps(run: CheckRun) -> set[str]:
    return {found[found.lastgroup or 0] for found in _FAILED_STEP.finditer(run.output)}
