"""What the tools do with a session."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jumar.config.home import state_folder
from jumar.core import events
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress, Retrying, Working
from jumar.frontends.flags.server_limits import ServerLimits
from jumar.frontends.mcp_server.folders import alone_in, workspace_under
from jumar.frontends.mcp_server.shapes import (
    MOST_DIFF,
    MOST_LISTED,
    Change,
    Outcome,
    RunTask,
    Tests,
    Undone,
    UndoTask,
)
from jumar.frontends.shared.live_output import check_title
from jumar.frontends.shared.result import result_object
from jumar.frontends.shared.wording import call_title, retry
from jumar.session.controls import Controls
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.storage.archive import Archive
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, replace_surrogates, shorten


class Asked(Struct):
    question: Question
    answer: "asyncio.Future[Answer]"


News = str | Asked | Outcome | Undone | Exception
"""Progress, a question, or the end."""


class Work:
    """One call of a tool. It tells its result before its session closes, and holds its folder till then."""

    def __init__(self, operator: ServerLimits, root: Path, request: RunTask | UndoTask) -> None:
        self._operator, self._root = operator, root
        self.news: asyncio.Queue[News] = asyncio.Queue()
        self._denied: list[str] = []
        self._notices: list[str] = []
        self._approved_check = ""
        self._last_step = ""
        self._controls: Controls | None = None
        self._closing: Session | None = None
        self.task = asyncio.create_task(self._do(request))

    def stop(self) -> None:
        """Neither the turn's orderly end nor the closing of the sandbox is ever cut short."""
        if self._closing:
            self._closing.interrupt()  # of what it is still learning
        elif not self.task.cancelling():
            self.task.cancel()

    async def _do(self, request: RunTask | UndoTask) -> None:
        try:
            await (self._run(request) if isinstance(request, RunTask) else self._undo(request))
        except Exception as error:
            self.news.put_nowait(error)

    async def _run(self, task: RunTask) -> None:
        usual = self._operator.options
        if not task.prompt.strip():
            raise UsageError("The prompt is empty. Say what you want done.")
        if usual.check and task.check not in (None, usual.check):
            raise UsageError(f"This server always checks with `{usual.check}`. Leave check out.")
        async with self._session(task.session_id, task.workspace) as controls:
            before = [e.protect for e in await controls.branch() if isinstance(e, events.SessionStarted)]
            protect = [*usual.protect, *(before[-1] if before else ()), *task.protect]
            check = usual.check or task.check or controls.options.check
            callers = None if usual.check else check
            await controls.configure(check=check, callers_check=callers, protect=list(dict.fromkeys(protect)))
            controls.listen(self._hear)
            if check and check != usual.check:
                await controls.open()
                await controls.permissions.permit_client_check(
                    check, already_approved=check == self._approved_check
                )
            self.news.put_nowait(f"Session {controls.session.id}")  # so that cancelled work can be undone
            self.news.put_nowait(self._outcome(await controls.session.run(replace_surrogates(task.prompt))))

    async def _undo(self, task: UndoTask) -> None:
        if self._operator.options.permission_mode == "plan":
            raise UsageError("This server runs in plan mode, so it changes no files. Use `jumar undo`.")
        async with self._session(task.session_id, None) as controls:
            history = await controls.history()
            rewind = await history.plan_undo()
            files, ours = rewind.files, [self._root, *self._added()]
            paths = [Path(controls.options.workspace, delta.path) for delta in files.deltas]
            if beyond := [str(path) for path in paths if not any(map(path.is_relative_to, ours))]:
                raise UsageError(
                    f"That task changed {join_truncated(beyond)}, outside this folder. Use `jumar undo`."
                )
            left = dict.fromkeys(files.conflicts, "someone else has changed it")
            left |= dict.fromkeys(files.lost, "it is too large for snapshots, or no longer stored")
            left |= history.apply(rewind)
            restored = [d.path for d in files.deltas if not d.is_of_a_folder and d.path not in left]
            notices = [
                files.left_out and f"Not covered by snapshots: {join_truncated(files.left_out, 8)}.",
                files.unsure
                and f"Restored, though the change may have been yours: {join_truncated(files.unsure)}.",
                rewind.moved_head and f"Git's HEAD has moved {rewind.moved_head}. That is not taken back.",
                restored[MOST_LISTED:]
                and f"Only {MOST_LISTED} of {len(restored)} restored files are listed.",
            ]
            prompt, said = shorten(rewind.prompt, 200), [str(text) for text in notices if text]
            self.news.put_nowait(Undone(controls.session.id, prompt, restored[:MOST_LISTED], left, said))

    @contextlib.asynccontextmanager
    async def _session(self, session_id: str | None, workspace: str | None) -> AsyncIterator[Controls]:
        usual = await self._operator.options_for(self._root)
        folder = workspace_under(self._root, workspace or ".", usual)
        if session_id is not None:
            stored = Archive(usual.variables).stores.find(session_id)
            if stored.id != session_id.strip():
                raise UsageError("Give the whole session_id, as run_task returned it.")
            if workspace and Path(stored.workspace) != folder:
                raise UsageError("That session works in another folder. Leave workspace out.")
            folder = workspace_under(self._root, stored.workspace, usual)
        options = replace(usual, workspace=folder, resume=session_id, approver=self._ask)
        async with alone_in(
            [folder, *self._added()],
            state_folder(usual.variables),
            lambda: self.news.put_nowait("Waiting for another task in this folder"),
        ):
            session = (await self._operator.take_up(options))[0] if session_id else Session(options)
            self._controls = Controls(session)
            try:
                yield self._controls
            finally:
                self._closing = session
                await session.aclose()

    def _added(self) -> list[Path]:
        return [Path(folder).expanduser().resolve() for folder in self._operator.options.add_dirs]

    async def _ask(self, question: Question) -> Answer:
        if self._operator.agrees_to(question):
            return Answer(True)
        shown = await self._controls.workspace.with_diff(question) if self._controls else question
        self.news.put_nowait(asked := Asked(shown, asyncio.get_running_loop().create_future()))
        answer = await asked.answer
        if question.kind == "check" and answer.approved:
            self._approved_check = question.subject
        elif question.kind == "check" and question.subject != self._operator.options.check:
            raise UsageError(f"The check was not approved. {question.reason} {answer.message}")
        return answer

    def _hear(self, news: events.Event | Progress) -> None:
        steps = []
        match news:
            case events.ModelReplied(message=message, purpose="work"):
                steps = [call_title(news.agent, call) for call in message.calls]
            case events.ToolFinished(denied=True):
                self._denied.append(shorten(news.result.text, 500))
            case events.CheckRan():
                steps = [check_title(news)]
            case events.Notice(text=text):
                self._notices.append(shorten(text, 1_000))
            case Retrying():
                steps = [retry(news)]
            case Working(label=label) if label != self._last_step:
                steps = [label]
        for step in steps:
            self._last_step = step
            self.news.put_nowait(shorten(step, 200))

    def _outcome(self, report: Report) -> Outcome:
        result = result_object(report, report.session_id)
        lists = {name: ids for name, ids in result["tests"].items() if isinstance(ids, tuple)}
        tests = result["tests"] | {name: ids[:MOST_LISTED] for name, ids in lists.items()}
        diff, listed = result["diff"], (report.changes, self._denied, self._notices, *lists.values())
        return Outcome(
            session_id=report.session_id,
            done=report.done,
            reason=report.reason,
            answer=report.question.subject if report.question else report.text,
            verdict=report.verdict,
            verdict_reason=report.judgement.reason,
            tests=msgspec.convert(tests, Tests),
            changed_files=[Change(c.path, c.kind, c.role) for c in report.changes[:MOST_LISTED]],
            diff=diff[: diff.rfind("\n", 0, MOST_DIFF) + 1] if len(diff) > MOST_DIFF else diff,
            cut=len(diff) > MOST_DIFF or max(map(len, listed)) > MOST_LISTED,
            denied=self._denied[:MOST_LISTED],
            notices=self._notices[:MOST_LISTED],
            cost_usd=report.cost,
            tokens=report.usage.total,
            seconds=round(report.seconds, 1),
            structured_output=report.structured,
        )
