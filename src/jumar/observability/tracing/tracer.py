"""Turns events into spans. A span's parent comes from the journal, never from which task is running."""

import hashlib
import time
from collections.abc import Callable, Sequence

from jumar.core import events as ev
from jumar.core.journal_queries import latest
from jumar.core.types.messages import ToolCall
from jumar.core.types.progress import Progress, Retrying
from jumar.core.usage import Spent
from jumar.observability.redaction import Redaction
from jumar.observability.tracing import conventions
from jumar.observability.tracing.setup import Setup
from jumar.observability.tracing.span import Attributes, Span

_NO_FAULT = ("done", "paused", "interrupted", "rejected")
"""The last three are a person's choice."""
_MOST_MARKS = 128


class Tracer:
    def __init__(
        self,
        session_id: str,
        events: Sequence[ev.Event],
        setup: Setup,
        redaction: Redaction,
        send: Callable[[Span], None],
    ) -> None:
        self._session, self._events, self._setup = session_id, events, setup
        self._content = conventions.Content(setup, redaction)
        self._run: Span | None = None
        self._last_run: tuple[bytes, bytes] | None = None
        self._agents: dict[str, Span] = {}
        self._calls: dict[tuple[str, str], Span] = {}
        self._active: dict[str, float] = {}
        self._spent, self._model, self._now = Spent(), "", 0.0
        self._tools: set[str] = set()
        # The latest run is gone through unsent, to find the spans that a kill left open.
        self._send: Callable[[Span], None] = lambda _: None
        started = latest(events, ev.SessionStarted)
        if started and started.session_id == session_id:
            begun = [e.id for e in events if isinstance(e, ev.TurnStarted | ev.TurnResumed)]
            for event in (started, *(events[begun[-1] - 1 :] if begun else ())):
                self.hear(event)
        self._send = send
        self.abandon("killed")

    def hear(self, news: ev.Event | Progress) -> None:
        if isinstance(news, Retrying):
            retry: Attributes = {"jumar.retry.attempt": news.attempt, "jumar.retry.delay": news.delay}
            self._mark(time.time(), "jumar.retry", retry | self._content.of("jumar.retry.cause", news.reason))
        elif isinstance(news, ev.BaseEvent):
            self._take(news)
            self._now = self._active[news.agent] = news.at

    def abandon(self, why: str) -> None:
        self._end_run(self._now, why, why)

    def _take(self, event: ev.Event) -> None:
        match event:
            case ev.SessionStarted():
                self._model = event.model
                self._tools.update(tool.name for tool in event.tools)
            case ev.TurnStarted() | ev.TurnResumed():
                self._begin_run(event)
            case ev.ModelReplied():
                self._replied(event)
            case _ if self._run is None:
                pass
            case ev.AgentStarted():
                self._tools.update(tool.name for tool in event.tools)
                self._agent(event.agent, event)
            case ev.AgentEnded():
                self._agent(event.agent, event)
                self._model_failed(event)
                fault = "" if event.reason in _NO_FAULT else event.reason
                self._end(self._agents.pop(event.agent), event.at, fault, {"jumar.end_reason": event.reason})
            case ev.ToolStarted():
                self._calls[event.agent, event.call_id] = self._tool(event, event.call_id, event.call)
            case ev.ToolFinished(result=result):
                span = self._calls.pop((event.agent, result.call_id), None)
                error = "denied" if event.denied else "tool_error" if result.is_error else ""
                told = self._content.of("gen_ai.tool.call.result", result.text)
                self._end(span or self._tool(event, result.call_id), event.at, error, told)
            case ev.CheckRan(run=run):
                span = self._span(f"check {event.phase}", event, self._run, {}, run.seconds)
                self._end(span, event.at, "timeout" * run.timed_out, conventions.of_check(event))
            case ev.ApprovalAsked():
                self._mark(event.at, "jumar.approval.asked", {"jumar.approval.kind": event.question.kind})
            case ev.ApprovalAnswered():
                self._mark(event.at, "jumar.approval.answered", {"jumar.approved": event.answer.approved})
            case ev.Compacted():
                self._mark(event.at, "jumar.compacted", {"jumar.compaction.step": event.step})
            case ev.TurnEnded():
                self._model_failed(event)
                self._run.attributes["jumar.verdict"] = event.judgement.verdict
                self._end_run(event.at, event.reason, "" if event.reason in _NO_FAULT else event.reason)

    def _begin_run(self, event: ev.TurnStarted | ev.TurnResumed) -> None:
        self.abandon("harness_error")
        resumed = isinstance(event, ev.TurnResumed)
        named: Attributes = {"gen_ai.agent.name": "jumar", "jumar.resumed": resumed}
        self._run = self._span("invoke_workflow jumar", event, None, named)
        self._run.follows = self._last_run if resumed else None
        self._spent = Spent()
        self._agents[""] = self._open_agent("main", self._model, event.prompt, event, self._run)

    def _end_run(self, at: float, reason: str, fault: str) -> None:
        if run := self._run:
            for span in (*self._calls.values(), *self._agents.values()):
                self._end(span, at, fault, {"jumar.end_reason": reason})
            self._end(run, at, fault, {"jumar.end_reason": reason} | conventions.of_totals(self._spent))
            self._run, self._last_run, self._calls, self._agents = None, (run.trace, run.id), {}, {}

    def _agent(self, name: str, event: ev.Event) -> Span:
        """A resumed helper records no second start, so its span opens with the call that it serves."""
        if name not in self._agents:
            if (started := latest(self._events[: event.id], ev.AgentStarted, name)) is None:
                return self._agents.setdefault(name, self._open_agent(name, "", "", event, self._run, name))
            call = self._calls.get((started.caller, started.call_id))
            parent = call or self._agent(started.caller, event)
            span = self._open_agent(started.name, started.model, started.prompt, event, parent, name)
            span.start = span.start if started.id == event.id else parent.start
            self._agents[name] = span
        return self._agents[name]

    def _open_agent(
        self, name: str, model: str, prompt: str, event: ev.Event, parent: Span | None, key: str = ""
    ) -> Span:
        named = {"gen_ai.agent.name": name} | (conventions.of_model(model) if model else {})
        return self._span(f"invoke_agent {name}", event, parent, named | self._content.prompt(prompt), 0, key)

    def _replied(self, reply: ev.ModelReplied) -> None:
        # Memory learns from a turn once that has ended, perhaps while the next one runs.
        apart = self._run is None or reply.purpose == "memory"
        span = self._chat(
            reply, reply.model, None if apart else self._agent(reply.agent, reply), reply.seconds
        )
        if apart:
            span.follows = self._last_run
        else:
            self._spent += Spent(1, reply.usage, reply.cost)
        if reply.purpose == "work" and not reply.agent:
            self._model = reply.model
        self._end(span, reply.at, "", conventions.of_reply(reply) | self._content.reply(reply))

    def _model_failed(self, end: ev.AgentEnded | ev.TurnEnded) -> None:
        """A call that fails leaves no event of its own."""
        if end.reason == "model_error":
            started = latest(self._events, ev.AgentStarted, end.agent) if end.agent else None
            seconds = end.at - self._active.get(end.agent, end.at)
            span = self._chat(
                end, started.model if started else self._model, self._agents[end.agent], seconds
            )
            self._end(span, end.at, end.reason, self._content.of("jumar.error.message", end.text))

    def _chat(self, event: ev.Event, model: str, parent: Span | None, seconds: float) -> Span:
        named = conventions.of_model(model)
        span = self._span(f"chat {named['gen_ai.request.model']}", event, parent, named, seconds)
        span.client = True
        return span

    def _tool(self, event: ev.Event, call_id: str, call: ToolCall | None = None) -> Span:
        earlier = (self._events[index] for index in range(event.id - 1, -1, -1))
        replies = (e for e in earlier if isinstance(e, ev.ModelReplied) and e.agent == event.agent)
        call = call or next((c for reply in replies for c in reply.message.calls if c.id == call_id), None)
        # A name that no tool has is the model's own words.
        real = isinstance(event, ev.ToolStarted) or (isinstance(event, ev.ToolFinished) and event.denied)
        name = call.name if call and (real or call.name in self._tools) else "unknown"
        named: Attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.type": "function",
            **(self._content.of("gen_ai.tool.call.arguments", call.arguments) if call else {}),
        }
        return self._span(f"execute_tool {name}", event, self._agent(event.agent, event), named)

    def _span(
        self,
        name: str,
        event: ev.Event,
        parent: Span | None,
        attributes: Attributes,
        seconds: float = 0.0,
        key: str = "",
    ) -> Span:
        # Ids follow from the journal, so that a later process can name the spans of an earlier one.
        digest = hashlib.sha256(ascii((self._session, event.id, event.at, name, key)).encode()).digest()
        outer, start, operation = self._setup.parent, event.at - seconds, name.partition(" ")[0]
        return Span(
            name=name,
            trace=parent.trace if parent else outer.trace if outer else digest[:16],
            id=digest[16:24],
            parent=parent.id if parent else outer.span if outer else b"",
            start=max(start, parent.start) if parent else start,
            attributes={
                "gen_ai.operation.name": None if operation == "check" else operation,
                "gen_ai.conversation.id": self._session,
                **attributes,
            },
        )

    def _end(self, span: Span, at: float, fault: str, attributes: Attributes) -> None:
        span.end, span.error = max(at, span.start), fault
        span.attributes |= attributes
        if int.from_bytes(span.trace[8:]) < self._setup.share * 2**64:
            self._send(span)

    def _mark(self, at: float, name: str, attributes: Attributes) -> None:
        if self._run and len(self._run.marks) < _MOST_MARKS:
            self._run.marks.append((at, name, attributes))
