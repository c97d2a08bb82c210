"""Many tasks on many workers, with one result for each."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jumar.batch.copies import folder_name
from jumar.batch.engines import Engine, InProcess, Processes, Worker, WorkerLost
from jumar.batch.models import embedded_model, own_settings, require_key
from jumar.batch.results import Outcome, Result, Results
from jumar.batch.runner import Job, failure
from jumar.batch.tasks import Task
from jumar.core.types.progress import WarningMessage, Working
from jumar.options.config import SessionConfig
from jumar.permissions.modes import resolve_mode
from jumar.util.errors import UsageError
from jumar.util.text import pluralize

TRIES = 3
Listener = Callable[[Result | Working | WarningMessage], None]
_USUAL_JOBS = 4
_PATIENCE_SECONDS = 30


class Batch:
    """Results go to the folder `out`, and those that are finished there are not run again."""

    def __init__(
        self,
        tasks: Sequence[Task],
        options: SessionConfig,
        out: str | Path,
        *,
        jobs: int | None = None,
        budget_usd: float | None = None,
        engine: Engine | None = None,
        yes: bool = False,
    ) -> None:
        _refuse_bad_usage(tasks, options, jobs, budget_usd)
        has_code = bool(options.custom_tools or options.hooks or options.approver)
        has_code = has_code or not all(
            isinstance(m, str | None) for m in (options.model, options.planning_model)
        )
        self._engine = engine or (InProcess() if has_code else Processes(options.variables))
        if isinstance(self._engine, Processes) and not options.trust:  # a trusted project may bring a key
            require_key(options, own_settings(options))
        self._jobs = jobs or (1 if embedded_model(options, own_settings(options)) else _USUAL_JOBS)
        self._tasks, self._options, self._out, self._budget, self._yes = tasks, options, out, budget_usd, yes
        named = {"model": getattr(getattr(options.model, "info", None), "name", options.model)}
        carried = msgspec.json.encode(options.to_carry() | named, order="sorted")
        self._fingerprint = hashlib.sha256(carried).hexdigest()[:16]
        self.spent = 0.0
        """In US dollars, by all runs into this folder, lost work included."""
        self._results: dict[str, Result] = {}
        self._waiting: asyncio.Queue[tuple[Task, int]] = asyncio.Queue()
        self._busy: set[Worker] = set()
        self._stopping = False
        self._over = asyncio.Event()

    async def run(self, listener: Listener = lambda _: None) -> list[Result]:
        """In the order of the tasks. After a stop, those that had not begun have none."""
        self._tell, self._folder = listener, Results(self._out)
        with contextlib.closing(self._folder):
            self._recall()
            self._count(0)
            try:
                await self._work()
            finally:
                results = [self._results[task.id] for task in self._tasks if task.id in self._results]
                self._folder.summarise(results)
        return results

    def stop(self) -> None:
        """Running tasks end as `stopped`, and no more begin."""
        self._stopping = True
        for worker in self._busy:
            worker.stop()
        self._end_if_idle()

    def _recall(self) -> None:
        self.spent = self._folder.spent()
        for task in self._tasks:
            result = self._folder.read(task)
            if result and result.status == "finished" and _is_of(result, task):
                self._results[task.id] = result
            else:
                self._waiting.put_nowait((task, 1))
        kept = [(self._results[task.id], task) for task in self._tasks if task.id in self._results]
        differing = {
            "with other options": sum(result.options != self._fingerprint for result, _ in kept),
            "on a workspace elsewhere": sum(r.workspace not in ("", task.origin) for r, task in kept),
        }
        for how, count in differing.items():
            if count:
                text = f"Keeping {pluralize(count, 'result')} from a run {how}."
                self._tell(WarningMessage(f"{text} To run everything anew, give another --out."))

    async def _work(self) -> None:
        self._show_progress()
        self._end_if_idle()
        if self._over.is_set():
            return
        slots = [asyncio.create_task(self._slot()) for _ in range(min(self._jobs, self._waiting.qsize()))]
        watches = [*slots, asyncio.create_task(self._watch())]
        try:
            done, _ = await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
            for ended in done:
                ended.result()
        finally:
            for task in watches:
                task.cancel()
            await asyncio.gather(*watches, return_exceptions=True)

    async def _watch(self) -> None:
        while not self._over.is_set():
            try:
                await asyncio.wait_for(self._over.wait(), _PATIENCE_SECONDS)
            except TimeoutError:
                if not self._busy:
                    self._tell(WarningMessage("No worker is free yet. Still waiting for one."))

    async def _slot(self) -> None:
        """A task is taken only once there is a worker for it, so none waits for a machine that is gone."""
        while True:
            worker = await self._engine.worker()
            try:
                while await self._run_next(worker):
                    pass
            finally:
                await worker.aclose()

    async def _run_next(self, worker: Worker) -> bool:
        """Returns whether the worker is still there."""
        task, tries = await self._waiting.get()
        if self._stopping:
            return True
        self._busy.add(worker)
        job = self._job(task)
        try:
            outcome = await worker.run(job, self._count)
        except WorkerLost as lost:
            if tries < TRIES:
                self._tell(
                    WarningMessage(f"The worker of {task.id} was lost ({lost}). The task will be run again.")
                )
                self._waiting.put_nowait((task, tries + 1))
            else:
                self._keep(
                    task, failure(task, UsageError(f"Its worker was lost {tries} times: {lost}.")), tries
                )
            return False
        else:
            if outcome.result.reason == "max_budget" and self._is_batchs_limit(job, outcome.result):
                outcome = replace(outcome, result=replace(outcome.result, status="stopped"))
                if not self._stopping:  # its model has no known price
                    self._tell(WarningMessage(outcome.result.text))
                    self.stop()
            self._keep(task, outcome, tries)
            return True
        finally:
            self._busy.discard(worker)
            self._end_if_idle()

    def _job(self, task: Task) -> Job:
        limits = [self._options.max_budget_usd, self._budget and self._budget - self.spent]
        options = replace(self._options, max_budget_usd=min(filter(None, limits), default=None))
        if not isinstance(self._engine, InProcess):
            options = replace(options, environ=None)  # a worker has its own, keys included
        hidden = (*task.hidden, os.fspath(self._folder.folder))
        return Job(replace(task, held_out=None, hidden=hidden), options, self._yes)

    def _is_batchs_limit(self, job: Job, result: Result) -> bool:
        return job.options.max_budget_usd != self._options.max_budget_usd or not result.model_calls

    def _keep(self, task: Task, outcome: Outcome, tries: int) -> None:
        result = replace(outcome.result, tries=tries, task=task.fingerprint, options=self._fingerprint)
        result = replace(result, workspace=task.origin)
        if (result.status, result.reason) == ("stopped", "interrupted"):
            result = replace(result, text="The batch was stopped. A rerun begins this task anew.")
        self._results[task.id] = result = self._folder.save(Outcome(result, outcome.journal))
        self._tell(result)
        self._show_progress()

    def _count(self, usd: float) -> None:
        if usd:
            self.spent += usd
            self._folder.spend(usd)
        if self._budget and self.spent >= self._budget and not self._stopping:
            text = f"The batch has spent ${self.spent:.4f} of ${self._budget:g} (--total-budget-usd)."
            self._tell(WarningMessage(text))
            self.stop()

    def _show_progress(self) -> None:
        self._tell(Working("Tasks", len(self._results), len(self._tasks)))

    def _end_if_idle(self) -> None:
        if not self._busy and (self._stopping or self._waiting.empty()):
            self._over.set()


def _is_of(result: Result, task: Task) -> bool:
    """A workspace may have been moved, but one with another name is another."""
    earlier = replace(task, workspace=result.workspace or task.workspace)
    return result.task == task.fingerprint and folder_name(earlier) == folder_name(task)


def _refuse_bad_usage(
    tasks: Sequence[Task], options: SessionConfig, jobs: int | None, budget: float | None
) -> None:
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs must be 1 or more, not {jobs}.")
    if budget is not None and not 0 < budget < 10**15:
        raise UsageError(f"--total-budget-usd must be a number above 0, not {budget}.")
    if len({task.id for task in tasks}) != len(tasks):
        raise UsageError("Two tasks have the same id. Give each its own.")
    if options.permission_mode:
        resolve_mode(options.permission_mode, lambda _: None)
    refuse_one_session_flags(options, "a batch")


def refuse_one_session_flags(options: SessionConfig, what: str) -> None:
    flags = {
        "--resume": options.resume is not None or options.resume_at is not None or options.fork,
        "--continue": options.continue_latest,
        "--session-id": options.session_id,
        "--review": options.review,
        "--publish-port": options.publish_ports,
        "--no-session-persistence": not options.persist,
    }
    if given := [flag for flag, value in flags.items() if value]:
        raise UsageError(f"{given[0]} is for a single session, and cannot go with {what}. Leave it out.")
