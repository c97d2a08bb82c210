"""Sets up `jumar verify`: the sandbox, the check and the change, with no session and no model."""

from msgspec import Struct

from jumar.bootstrap.check_setup import check_goal, choose_command, with_check_settings
from jumar.bootstrap.environment import open_standalone_sandbox
from jumar.bootstrap.scratch_copy import open_scratch_copy
from jumar.checkpoints.git_change import GitChange
from jumar.core.log import EventLog
from jumar.core.types.evidence import RequiredLevel
from jumar.core.types.progress import WarningMessage
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated
from jumar.verify.standalone import JudgedChange, StandaloneCheck


class VerifyResult(Struct, frozen=True):
    """What `jumar verify` found."""

    base: str
    """The commit that the working tree was compared with."""
    command: str
    source: str
    """Where the command came from, unless it was given."""
    change: JudgedChange
    required: RequiredLevel | None

    @property
    def exit_code(self) -> int:
        judgement = self.change.judgement
        return 0 if judgement.verdict == "verified" and judgement.meets(self.required) else 1


async def verify_change(base: str, given: SessionConfig, log: EventLog) -> VerifyResult:
    """Judge the working tree against the commit `base`. `given` must have a check, or `auto_check`."""
    async with open_standalone_sandbox(given, log) as sandbox:
        workspace = sandbox.workspace
        change = GitChange(workspace)
        await change.load(base)
        if outside := await change.changed_outside():
            text = f"Changes outside this directory are not judged: {join_truncated(outside)}."
            if not change.before.deltas(change.after):
                raise UsageError(f"Nothing changed here. {text} Run this at the top of the repository.")
            log.emit(WarningMessage(text))
        options = with_check_settings(given, sandbox.settings, sandbox.state, workspace.root)
        chosen = choose_command(given, options, workspace, log)
        assert chosen
        command, source = chosen
        await sandbox.gate.permit_check(command)
        check = StandaloneCheck(
            command, options.check_timeout, check_goal(options), options.evidence_seconds, log.emit
        )
        async with open_scratch_copy(workspace, command) as copy:
            judged = await check.judge(copy, change, change.before, change.after)
    return VerifyResult(change.commit, command, source, judged, options.require)
