"""Schedules a batch's tasks on workers, and collects one result for each."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jumar.batch.copies import dir_name
from jumar.batch.engines import BatchEngine, BatchWorker, InProcessEngine, SubprocessEngine, WorkerLost
from jumar.batch.results import JobOutput, ResultStore, TaskResult
from jumar.batch.runner import BatchJob, embedded_model, error_output, own_settings, require_key
from jumar.batch.tasks import BatchTask
from jumar.core.types.progress import WarningMessage, Working
from jumar.options.config import SessionConfig
from jumar.permissions.modes import resolve_mode
from jumar.util.errors import UsageError
from jumar.util.text import pluralize

MAX_TRIES = 3
Listener = Callable[[TaskResult | Working | WarningMessage], None]
_DEFAULT_JOBS = 4
_NO_WORKER_WARNING_SECONDS = 30


class Batch:
    """Runs tasks in parallel. Results go to the directory `out`; tasks finished there are not run again."""

    def __init__(
        self,
        tasks: Sequence[BatchTask],
        options: SessionConfig,
        out: str | Path,
        *,
        jobs: int | None = None,
        budget_usd: float | None = None,
        engine: BatchEngine | None = None,
        yes: bool = False,
    ) -> None:
        _refuse_bad_usage(tasks, options, jobs, budget_usd)
        has_model_object = not all(isinstance(m, str | None) for m in (options.model, options.planning_model))
        has_code = has_model_object or options.custom_tools or options.hooks or options.approver
        self._engine = engine or (InProcessEngine() if has_code else SubprocessEngine(options.variables))
        # A trusted project may bring a key.
        if isinstance(self._engine, SubprocessEngine) and not options.trust:
            require_key(options, own_settings(options))
        self._jobs = jobs or (1 if embedded_model(options, own_settings(options)) else _DEFAULT_JOBS)
        self._tasks, self._options, self._out, self._budget, self._yes = tasks, options, out, budget_usd, yes
        named = {"model": getattr(getattr(options.model, "info", None), "name", options.model)}
        carried = msgspec.json.encode(options.persisted_values() | named, order="sorted")
        self._fingerprint = hashlib.sha256(carried).hexdigest()[:16]
        self.spent = 0.0
        """In US dollars, by all runs into this directory, lost work included."""
        self._results: dict[str, TaskResult] = {}
        self._waiting: asyncio.Queue[tuple[BatchTask, int]] = asyncio.Queue()
        self._busy: set[BatchWorker] = set()
        self._stopping = False
        self._finished = asyncio.Event()

    async def run(self, listener: Listener = lambda _: None) -> list[TaskResult]:
        """Return the results in the order of the tasks. After a stop, tasks that had not begun have none."""
        self._notify = listener
        self._store = ResultStore(self._out)
        with contextlib.closing(self._store):
            self._load_finished()
            self._add_cost(0)
            try:
                await self._work()
            finally:
                results = [self._results[task.id] for task in self._tasks if task.id in self._results]
                self._store.summarise(results)
        return results

    def stop(self) -> None:
        """Running tasks end as `stopped`, and no more begin."""
        self._stopping = True
        for worker in self._busy:
            worker.stop()
        self._end_if_idle()

    def _load_finished(self) -> None:
        self.spent = self._store.spent()
        for task in self._tasks:
            result = self._store.read(task)
            if result and result.status == "finished" and _belongs_to(result, task):
                self._results[task.id] = result
            else:
                self._waiting.put_nowait((task, 1))
        finished = [(self._results[task.id], task) for task in self._tasks if task.id in self._results]
        differing = {
            "with other options": sum(result.options != self._fingerprint for result, _ in finished),
            "on a workspace elsewhere": sum(r.workspace not in ("", task.origin) for r, task in finished),
        }
        for how, count in differing.items():
            if count:
                text = f"Keeping {pluralize(count, 'result')} from a run {how}."
                self._notify(WarningMessage(f"{text} To rerun everything, give another --out."))

    async def _work(self) -> None:
        self._show_progress()
        self._end_if_idle()
        if self._finished.is_set():
            return
        workers = [self._run_worker() for _ in range(min(self._jobs, self._waiting.qsize()))]
        watches = [asyncio.create_task(work) for work in (*workers, self._wait_until_finished())]
        try:
            done, _ = await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
            for ended in done:
                ended.result()
        finally:
            for task in watches:
                task.cancel()
            await asyncio.gather(*watches, return_exceptions=True)

    async def _wait_until_finished(self) -> None:
        while not self._finished.is_set():
            try:
                await asyncio.wait_for(self._finished.wait(), _NO_WORKER_WARNING_SECONDS)
            except TimeoutError:
                if not self._busy:
                    self._notify(WarningMessage("No worker is free yet. Still waiting for one."))

    async def _run_worker(self) -> None:
        """A task is taken only once there is a worker for it, so none waits for a machine that is gone."""
        while True:
            worker = await self._engine.worker()
            try:
                while await self._run_next(worker):
                    pass
            finally:
                await worker.aclose()

    async def _run_next(self, worker: BatchWorker) -> bool:
        """Returns whether the worker is still there."""
        task, tries = await self._waiting.get()
        if self._stopping:
            return True
        self._busy.add(worker)
        job = self._job(task)
        try:
            output = await worker.run(job, self._add_cost)
        except WorkerLost as lost:
            if tries < MAX_TRIES:
                text = f"The worker of {task.id} was lost ({lost}). The task will be run again."
                self._notify(WarningMessage(text))
                self._waiting.put_nowait((task, tries + 1))
            else:
                error = UsageError(f"Its worker was lost {tries} times: {lost}.")
                self._save(task, error_output(task, error), tries)
            return False
        else:
            capped_by_total = job.options.max_budget_usd != self._options.max_budget_usd
            if output.result.reason == "max_budget" and (capped_by_total or not output.result.model_calls):
                output = replace(output, result=replace(output.result, status="stopped"))
                if not self._stopping:  # its model has no known price
                    self._notify(WarningMessage(output.result.text))
                    self.stop()
            self._save(task, output, tries)
            return True
        finally:
            self._busy.discard(worker)
            self._end_if_idle()

    def _job(self, task: BatchTask) -> BatchJob:
        limits = [self._options.max_budget_usd, self._budget and self._budget - self.spent]
        options = replace(self._options, max_budget_usd=min(filter(None, limits), default=None))
        if not isinstance(self._engine, InProcessEngine):
            options = replace(options, environ=None)  # a worker has its own, keys included
        hidden = (*task.hidden, os.fspath(self._store.directory))
        return BatchJob(replace(task, held_out=None, hidden=hidden), options, self._yes)

    def _save(self, task: BatchTask, output: JobOutput, tries: int) -> None:
        result = replace(output.result, tries=tries, task=task.fingerprint, options=self._fingerprint)
        result = replace(result, workspace=task.origin)
        if (result.status, result.reason) == ("stopped", "interrupted"):
            result = replace(result, text="The batch was stopped. A rerun restarts this task.")
        self._results[task.id] = result = self._store.save(JobOutput(result, output.journal))
        self._notify(result)
        self._show_progress()

    def _add_cost(self, usd: float) -> None:
        if usd:
            self.spent += usd
            self._store.spend(usd)
        if self._budget and self.spent >= self._budget and not self._stopping:
            text = f"The batch has spent ${self.spent:.4f} of ${self._budget:g} (--total-budget-usd)."
            self._notify(WarningMessage(text))
            self.stop()

    def _show_progress(self) -> None:
        self._notify(Working("Tasks", len(self._results), len(self._tasks)))

    def _end_if_idle(self) -> None:
        if not self._busy and (self._stopping or self._waiting.empty()):
            self._finished.set()


def _belongs_to(result: TaskResult, task: BatchTask) -> bool:
    """Whether a stored result is this task's. The workspace may have moved, but must keep its name."""
    earlier = replace(task, workspace=result.workspace or task.workspace)
    return result.task == task.fingerprint and dir_name(earlier) == dir_name(task)


def _refuse_bad_usage(
    tasks: Sequence[BatchTask], options: SessionConfig, jobs: int | None, budget: float | None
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
        raise UsageError(f"{given[0]} is for a single session, and cannot be used with {what}. Leave it out.")
