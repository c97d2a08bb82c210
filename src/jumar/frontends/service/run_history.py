"""A run's diff, forks and rewinds. They need neither a model nor a sandbox."""

import asyncio
import contextlib
from pathlib import Path

from msgspec.structs import replace

from jumar.frontends.page.changes import net_deltas
from jumar.frontends.service.errors import ApiError
from jumar.frontends.service.reconcile import read_journal
from jumar.frontends.service.request_options import options_for_run
from jumar.frontends.service.run_table import RunRecord
from jumar.frontends.service.scheduler import RunScheduler
from jumar.frontends.service.schemas import Diff, Rewind, Rewound
from jumar.session.controls import SessionControls
from jumar.session.session import Session
from jumar.storage.archive import SessionArchive
from jumar.storage.history import SessionHistory
from jumar.storage.session_storage import SessionStorage
from jumar.util.text import replace_surrogates


async def diff(scheduler: RunScheduler, run: RunRecord) -> Diff:
    """Return everything that the run has changed, over all its turns."""

    def read() -> Diff:
        if not (deltas := net_deltas(read_journal(scheduler.stores, run.id))):
            return Diff(files=[])
        with SessionArchive(scheduler.config.options.variables).read(run.id) as stored:
            changes = stored.describe(deltas)
        files = [{"path": change.path, "kind": change.kind, "diff": change.diff} for change in changes]
        return Diff.model_validate({"files": replace_surrogates(files)})

    return await asyncio.to_thread(read)


async def fork(scheduler: RunScheduler, run: RunRecord, checkpoint: int | None) -> tuple[str, int]:
    """Copy the run's session. Returns the new session's id and the id of its last event."""
    _require_checkpoint(scheduler, run, checkpoint or 1)
    forking = {"resume": run.id, "fork": True, "resume_at": checkpoint}
    async with Session(replace(scheduler.config.options, store="sqlite", **forking)) as session:
        return session.id, (await SessionControls(session).branch())[-1].id


async def rewind(scheduler: RunScheduler, run: RunRecord, body: Rewind) -> Rewound:
    """Restore an ended run to a checkpoint, holding its directory meanwhile."""
    if not (body.files or body.conversation):
        raise ApiError("invalid", "Choose the files, the conversation or both.")
    if run.status != "ended":
        raise ApiError("conflict", f"The run is {run.status}. Interrupt it, or wait until it ends.")
    _require_checkpoint(scheduler, run, body.checkpoint)
    directory, claim = Path(run.workspace), f"rewind of {run.id}"
    if holder := scheduler.claims.holder(directory):
        raise ApiError("conflict", f"The workspace is in use by {holder}. Wait until that ends.")
    options = replace(options_for_run(scheduler.config, run.start, directory), resume=run.id)
    scheduler.claims.take(claim, directory)
    try:
        with contextlib.closing(SessionStorage(options)) as storage:
            history = SessionHistory(storage)
            plan = await history.plan(body.checkpoint, files=body.files, conversation=body.conversation)
            failed = {} if body.dry_run else await asyncio.to_thread(history.apply, plan)
            length = len(storage.open().events)
        if not body.dry_run:
            with scheduler.editing(run.id) as run:
                run.heard = run.settled = length
                run.report = None
    finally:
        scheduler.claims.release(claim)
        scheduler.dispatch()
    files = plan.files
    restored = [d.path for d in files.deltas if d.path not in failed and not d.is_directory]
    fields = {"restored": restored, "conflicts": files.conflicts, "lost": files.not_stored, "failed": failed}
    return Rewound.model_validate(replace_surrogates(fields))


def _require_checkpoint(scheduler: RunScheduler, run: RunRecord, checkpoint: int) -> None:
    if run.crew:
        raise ApiError("conflict", "A crew's run cannot be forked or rewound here.")
    if not read_journal(scheduler.stores, run.id, checkpoint - 1):
        problem = "has not started its first turn" if checkpoint == 1 else f"has no event {checkpoint} yet"
        raise ApiError("conflict", f"The run {problem}.")
