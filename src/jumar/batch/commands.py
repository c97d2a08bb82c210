"""Runs a command in a workspace's sandbox, with no agent."""

from collections.abc import Collection

from msgspec.structs import replace

from jumar.bootstrap.environment import sandbox_for_command
from jumar.core.log import EventLog, NullJournal
from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.core.types.checks import CheckRun
from jumar.options.config import SessionConfig
from jumar.util.patterns import PathPatterns
from jumar.verify.execution.run import run_tests, run_without_results


async def run_command(
    command: str, options: SessionConfig, seconds: float, *, tests: bool = True
) -> CheckRun:
    """Run a command in a session's sandbox. With `tests`, read each test's result too."""
    async with sandbox_for_command(command, options, EventLog(NullJournal())) as (workspace, outputs):
        if not tests:
            return (await run_without_results(command, workspace, outputs, seconds, {}))[0]

        async def reports() -> list[str]:
            return PathPatterns(["*.xml"]).existing(workspace.root, directories=False)

        run, _ = await run_tests(
            command, workspace, outputs, seconds, env={}, files_before=await reports(), files_after=reports
        )
        return run


def unattended(options: SessionConfig, agreed: Collection[str]) -> SessionConfig:
    """Options for a run with nobody to ask. Only the kinds of question in `agreed` are approved."""

    async def approve(question: Question) -> Answer:
        return Answer(True) if question.kind in agreed else NO_ANSWER

    return replace(options, approver=options.approver or approve)
