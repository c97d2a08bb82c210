"""Running one task after another in this process."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jumar.batch.changes import watch_changes
from jumar.batch.commands import unattended
from jumar.batch.copies import Copy, clean_copy
from jumar.batch.models import SharedModels, settings_of
from jumar.batch.results import Outcome, Result, Status
from jumar.batch.tasks import Task
from jumar.checkpoints.stores import Stores
from jumar.config.home import state_folder
from jumar.config.settings import Settings
from jumar.core.events import Event, ModelReplied, Notice, SessionStarted
from jumar.core.journal_queries import latest
from jumar.core.types.progress import Progress, WarningMessage
from jumar.core.usage import spent
from jumar.options.config import SessionConfig
from jumar.session.session import Session
from jumar.util.errors import JumarError, UsageError
from jumar.util.secrets import REDACTED, Secrets
from jumar.util.text import replace_surrogates

Spend = Callable[[float], None]
_STATUS: dict[str, Status] = {"model_error": "error", "harness_error": "error", "interrupted": "stopped"}
_SHORTEST_KEY = 12  # a shorter value may well be a word in the patch


class Job(Struct, frozen=True):
    task: Task
    options: SessionConfig
    yes: bool = False
    """Agree to a model's download, and to a set-up or check with no sandbox."""
    archive: bytes | None = None
    notices: tuple[str, ...] = ()
    """On the making of that archive."""


class Runner:
    """An embedded model stays loaded from one task to the next."""

    def __init__(self) -> None:
        self._models = SharedModels()
        self._stop: Callable[[], object] = lambda: None

    async def run(self, job: Job, spend: Spend = lambda _: None) -> Outcome:
        """A fault of the task is its result. `spend` hears the cost of each call to a model."""
        task, options = job.task, _options_of(job)
        events: list[Event] = [Notice(text) for text in job.notices]

        def hear(news: Event | Progress) -> None:
            if isinstance(news, ModelReplied | Notice | SessionStarted | WarningMessage):
                events.append(Notice(news.text) if isinstance(news, WarningMessage) else news)
            if isinstance(news, ModelReplied) and news.cost:
                spend(news.cost)

        keys = _keys(options, None)

        async def work() -> Outcome:
            async with clean_copy(task, options, job.archive) as copy:
                events.extend(map(Notice, copy.notices))
                keys.extend(_keys(options, settings := settings_of(copy.options)))
                given = await self._models.given_to(copy.options, settings, hear)
                try:
                    return await self._work(task, copy, given, hear)
                except UsageError as error:  # the copy is gone by the time that this is read
                    raise UsageError(str(error).replace(str(copy.root), task.origin)) from None

        working = asyncio.create_task(work())
        self._stop = working.cancel
        try:
            outcome = await working
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            outcome = Outcome(Result(id=task.id, status="stopped", reason="interrupted"))
        except Exception as error:
            outcome = failure(task, error)
        total, started = spent(events), latest(events, SessionStarted)
        result = replace(
            outcome.result,
            model=started.model if started else "",
            model_calls=total.calls,
            usage=total.usage,
            cost=total.cost,
            notices=tuple(replace_surrogates(event.text) for event in events if isinstance(event, Notice)),
        )
        return _without(keys, Outcome(result, outcome.journal))

    def stop(self) -> None:
        """The running task ends as `stopped`."""
        self._stop()

    async def aclose(self) -> None:
        await self._models.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _work(
        self, task: Task, copy: Copy, options: SessionConfig, hear: Callable[[Event | Progress], None]
    ) -> Outcome:
        async with watch_changes(copy) as changes:
            async with Session(options) as session:
                self._stop = session.interrupt
                report = await session.run(task.objective, hear)
            result = Result(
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
                paths = tuple(replace_surrogates(delta.path) for delta in deltas if not delta.is_of_a_folder)
                result = replace(result, patch=changes.patch(deltas), changed_files=paths)
            except (JumarError, OSError) as error:
                result = failure(task, error).result
        stored = session.journal.exists()
        return Outcome(
            result, b"".join(Stores(state_folder(options.variables)).export(session.id) if stored else ())
        )


def failure(task: Task, error: BaseException) -> Outcome:
    text = (
        str(error)
        if isinstance(error, JumarError | OSError)
        else f"Unexpected {type(error).__name__}: {error}"
    )
    return Outcome(Result(id=task.id, status="error", text=Secrets({}).redact(replace_surrogates(text))))


def _options_of(job: Job) -> SessionConfig:
    options = unattended(job.options, ("check", "download") if job.yes else ())
    return replace(
        options,
        fix=options.fix or not job.task.objective,
        memory=bool(options.memory),  # what is learned about a copy goes with it
        piped=True,
    )


def _keys(options: SessionConfig, settings: Settings | None) -> list[str]:
    variables = [*options.variables.items(), *(settings.env.items() if settings else ())]
    named = settings.models.secret_variables if settings else ()
    return [
        value.strip()
        for name, value in variables
        if len(value.strip()) >= _SHORTEST_KEY and (name in named or Secrets({name: value}).find(value))
    ]


def _without(keys: Iterable[str], outcome: Outcome) -> Outcome:
    result, journal = msgspec.json.encode(outcome.result), outcome.journal
    for key in keys:
        text = msgspec.json.encode(replace_surrogates(key))[1:-1]
        result, journal = result.replace(text, REDACTED.encode()), journal.replace(text, REDACTED.encode())
    clean = msgspec.json.decode(result, type=Result)
    if clean.patch != outcome.result.patch:
        clean = replace(
            clean, notices=(*clean.notices, "A key was taken out of the patch, which may not apply.")
        )
    return Outcome(clean, journal)
