"""Opens a scratch copy, traces the failing tests in it, and ranks the suspects."""

import contextlib
from collections.abc import Sequence

from msgspec import Struct

from jumar.core.events import Notice
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.errors import JumarError
from jumar.util.threads import in_thread
from jumar.verify.evaluator import Evaluator
from jumar.verify.evidence.trials import TrialRunner
from jumar.verify.repair.recent import recent_lines
from jumar.verify.repair.source_index import SourceIndex
from jumar.verify.repair.suspects import Suspect, SuspectRanking
from jumar.verify.repair.testbed import Coverage, Testbed


class Located(Struct, frozen=True):
    """The suspects for the files as they are now."""

    sources: SourceIndex
    suspects: Sequence[Suspect]
    testbed: Testbed | None
    """None if the tests cannot be run in a scratch copy, so that each candidate needs the whole check."""


async def locate(
    evaluator: Evaluator, run: CheckRun, failing: Sequence[TestResult], resources: contextlib.AsyncExitStack
) -> Located:
    """The scratch copy stays open until `resources` is closed."""
    guard, check = evaluator.guard, evaluator.check
    sources = SourceIndex(guard.workspace, await guard.current_snapshot(), guard.protected)
    testbed = None
    try:
        copy = await resources.enter_async_context(check.open_copy())
        trials = TrialRunner(copy, check.command, (), keeps_going=evaluator.goal.allows_failures)
        await in_thread(lambda: trials.copy_bytecode(check.bytecode))
        testbed = Testbed(trials, run, failing)
        await testbed.open()
    except (JumarError, OSError) as error:
        testbed = None
        text = (
            f"Guided repair is slower and tries no single edits, since it has no scratch copy to use: {error}"
        )
        check.log.record(Notice(text))
    coverage = testbed.coverage if testbed else Coverage.untraced(failing, ())
    recent = await recent_lines(guard.workspace)
    suspects = await in_thread(lambda: SuspectRanking(sources, coverage, recent).rank())
    return Located(sources, suspects, testbed)
