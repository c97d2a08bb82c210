"""A run's diff, forks and rewinds. They need neither a model nor a sandbox."""

import asyncio
import contextlib
from pathlib import Path

from msgspec.structs import replace

from jumar.frontends.page.changes import net_deltas
from jumar.frontends.service.errors import Refusal
from jumar.frontends.service.reconcile import journal_of
from jumar.frontends.service.request_options import narrow
from jumar.frontends.service.run_table import Run
from jumar.frontends.service.runner import Runner
from jumar.frontends.service.schemas import ChangeWithDiff, Diff, Rewind, Rewound
from jumar.session.controls import Controls
from jumar.session.session import Session
from jumar.storage.archive import Archive
from jumar.storage.history import History
from jumar.storage.session_storage import SessionStorage
from jumar.util.text import replace_surrogates


async def diff(runner: Runner, run: Run) -> Diff:
    """All that the run has changed so far, over all of its turns."""

    def read() -> Diff:
        if not (deltas := net_deltas(journal_of(runner.stores, run.id))):
            return Diff(files=[])
        with Archive(runner.config.options.variables).read(run.id) as stored:
            changes = stored.describe(deltas)
        return Diff(
            files=[
                ChangeWithDiff(path=replace_surrogates(c.path), kind=c.kind, diff=replace_surrogates(c.diff))
                for c in changes
            ]
        )

    return await asyncio.to_thread(read)


async def fork(runner: Runner, run: Run, checkpoint: int | None) -> tuple[str, int]:
    """The new session's id, and its journal's length."""
    _require_checkpoint(runner, run, checkpoint or 1)
    options = replace(runner.config.options, resume=run.id, fork=True, resume_at=checkpoint, store="sqlite")
    async with Session(options) as session:
        return session.id, (await Controls(session).branch())[-1].id


async def rewind(runner: Runner, run: Run, wanted: Rewind) -> Rewound:
    if not (wanted.files or wanted.conversation):
        raise Refusal("invalid", "Choose the files, the conversation or both.")
    if run.status != "ended":
        raise Refusal("conflict", f"The run is {run.status}. Interrupt it, or wait for its end.")
    _require_checkpoint(runner, run, wanted.checkpoint)
    folder, claim = Path(run.workspace), f"rewind of {run.id}"
    if holder := runner.claims.holder(folder):
        raise Refusal("conflict", f"The workspace is in use by {holder}. Wait for its end.")
    options = replace(narrow(runner.config, run.start, folder), resume=run.id)
    runner.claims.take(claim, folder)
    try:
        with contextlib.closing(SessionStorage(options)) as record:
            history = History(record)
            plan = await history.plan(wanted.checkpoint, files=wanted.files, conversation=wanted.conversation)
            failed = {} if wanted.dry_run else await asyncio.to_thread(history.apply, plan)
            length = len(record.open().events)
        if not wanted.dry_run:
            with runner.editing(run.id) as run:
                run.heard, run.settled, run.report = length, length, None
    finally:
        runner.claims.release(claim)
        runner.dispatch()
    files = plan.files
    restored = [d.path for d in files.deltas if d.path not in failed and not d.is_of_a_folder]
    found = {"restored": restored, "conflicts": files.conflicts, "lost": files.lost, "failed": failed}
    return Rewound.model_validate(replace_surrogates(found))


def _require_checkpoint(runner: Runner, run: Run, checkpoint: int) -> None:
    if run.crew:
        raise Refusal("conflict", "A crew's run can be neither forked nor rewound here.")
    if not journal_of(runner.stores, run.id, checkpoint - 1):
        lack = "has not begun its first turn" if checkpoint == 1 else f"has no event {checkpoint} yet"
        raise Refusal("conflict", f"The run {lack}.")
