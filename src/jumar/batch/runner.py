"""Runs a batch's tasks one after another in this process."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jumar.batch.commands import unattended
from jumar.batch.copies import WorkspaceCopy, clean_copy
from jumar.batch.copy_changes import watch_changes
from jumar.batch.results import JobOutput, Status, TaskResult
from jumar.batch.shared_models import SharedModels, settings_of
from jumar.batch.tasks import BatchTask
from jumar.checkpoints.stores import JournalRepository
from jumar.config.settings import Settings
from jumar.config.state_directory import state_dir
from jumar.core.events import Event, ModelReplied, Notice, SessionStarted
from jumar.core.journal_queries import latest_event
from jumar.core.types.progress import Progress, WarningMessage
from jumar.core.usage import total_spent
from jumar.options.config import SessionConfig
from jumar.session.session import Session
from jumar.util.errors import JumarError, UsageError
from jumar.util.secrets import REDACTED, SecretScanner
from jumar.util.text import replace_surrogates

OnSpend = Callable[[float], None]
_STATUS: dict[str, Status] = {"model_error": "error", "harness_error": "error", "interrupted": "stopped"}
_MIN_KEY_CHARS = 12  # a shorter value may well be a word in the patch


class BatchJob(Struct, frozen=True):
    """A task, with all that a worker needs to run it."""

    task: BatchTask
    options: SessionConfig
    yes: bool = False
    """Agree to a model's download, and to a set-up or check with no sandbox."""
    archive: bytes | None = None
    notices: tuple[str, ...] = ()
    """Warnings from making that archive."""


class TaskRunner:
    """The in-process worker. An embedded model stays loaded from one task to the next."""

    def __init__(self) -> None:
        self._models = SharedModels()
        self._stop: Callable[[], object] = lambda: None

    async def run(self, job: BatchJob, spend: OnSpend = lambda _: None) -> JobOutput:
        """Run one task. An error becomes its result. `spend` is called with the cost of each model call."""
        task = job.task
        options = _options_of(job)
        events: list[Event] = [Notice(text) for text in job.notices]

        def on_event(event: Event | Progress) -> None:
            if isinstance(event, ModelReplied | Notice | SessionStarted | WarningMessage):
                events.append(Notice(event.text) if isinstance(event, WarningMessage) else event)
            if isinstance(event, ModelReplied) and event.cost:
                spend(event.cost)

        keys = _keys(options, None)

        async def work() -> JobOutput:
            async with clean_copy(task, options, job.archive) as copy:
                events.extend(map(Notice, copy.notices))
                settings = settings_of(copy.options)
                keys.extend(_keys(options, settings))
                given = await self._models.with_shared_model(copy.options, settings, on_event)
                try:
                    return await self._work(task, copy, given, on_event)
                except UsageError as error:  # the copy is gone by the time that this is read
                    raise UsageError(str(error).replace(str(copy.root), task.origin)) from None

        working = asyncio.create_task(work())
        self._stop = working.cancel
        try:
            output = await working
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller and caller.cancelling():
                raise
            output = JobOutput(TaskResult(id=task.id, status="stopped", reason="interrupted"))
        except Exception as error:
            output = error_output(task, error)
        total, started = total_spent(events), latest_event(events, SessionStarted)
        result = replace(
            output.result,
            model=started.model if started else "",
            model_calls=total.calls,
            usage=total.usage,
            cost=total.cost,
            notices=tuple(replace_surrogates(event.text) for event in events if isinstance(event, Notice)),
        )
        return _redacted(keys, JobOutput(result, output.journal))

    def stop(self) -> None:
        """The running task ends as `stopped`."""
        self._stop()

    async def aclose(self) -> None:
        await self._models.aclose()

    async def _work(
        self,
        task: BatchTask,
        copy: WorkspaceCopy,
        options: SessionConfig,
        on_event: Callable[[Event | Progress], None],
    ) -> JobOutput:
        async with watch_changes(copy) as changes:
            async with Session(options) as session:
                self._stop = session.interrupt
                report = await session.run(task.objective, on_event)
            result = TaskResult(
                id=task.id,
                status=_STATUS.get(report.reason, "finished"),
                verdict=report.verdict,
                verdict_reason=report.judgement.reason,
                reason=report.reason,
                text=report.text,
                seconds=round(report.seconds, 3),
            )
            try:
                deltas = await changes.deltas(report)
                paths = tuple(replace_surrogates(delta.path) for delta in deltas if not delta.is_directory)
                result = replace(result, patch=changes.patch(deltas), changed_files=paths)
            except (JumarError, OSError) as error:
                result = error_output(task, error).result
        if not session.journal.exists():
            return JobOutput(result)
        return JobOutput(result, b"".join(JournalRepository(state_dir(options.variables)).export(session.id)))


def error_output(task: BatchTask, error: BaseException) -> JobOutput:
    text = str(error)
    if not isinstance(error, JumarError | OSError):
        text = f"Unexpected {type(error).__name__}: {error}"
    return JobOutput(
        TaskResult(id=task.id, status="error", text=SecretScanner({}).redact(replace_surrogates(text)))
    )


def _options_of(job: BatchJob) -> SessionConfig:
    options = unattended(job.options, ("check", "download") if job.yes else ())
    return replace(
        options,
        fix=options.fix or not job.task.objective,
        memory=bool(options.memory),  # off by default: what is learned about a copy is deleted with it
        piped=True,
    )


def _keys(options: SessionConfig, settings: Settings | None) -> list[str]:
    variables = [*options.variables.items(), *(settings.env.items() if settings else ())]
    named = settings.models.secret_variables if settings else ()
    return [
        value.strip()
        for name, value in variables
        if len(value.strip()) >= _MIN_KEY_CHARS
        and (name in named or SecretScanner({name: value}).find(value))
    ]


def _redacted(keys: Iterable[str], output: JobOutput) -> JobOutput:
    result, journal = msgspec.json.encode(output.result), output.journal
    for key in keys:
        text = msgspec.json.encode(replace_surrogates(key))[1:-1]
        result, journal = result.replace(text, REDACTED.encode()), journal.replace(text, REDACTED.encode())
    clean = msgspec.json.decode(result, type=TaskResult)
    if clean.patch != output.result.patch:
        notice = "A key was taken out of the patch, which may not apply."
        clean = replace(clean, notices=(*clean.notices, notice))
    return JobOutput(clean, journal)
