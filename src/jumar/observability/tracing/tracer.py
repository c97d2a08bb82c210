"""Turns events into spans. A span's parent comes from the journal, never from which task is running."""

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from opentelemetry.sdk.trace import Event as SpanEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from jumar.core import events as ev
from jumar.core.journal_queries import latest_event
from jumar.core.types.messages import ToolCall
from jumar.core.types.progress import Progress, Retrying
from jumar.core.usage import Spent
from jumar.core.version import __version__
from jumar.observability.redaction import Redaction
from jumar.observability.tracing import conventions
from jumar.observability.tracing.config import TraceConfig
from jumar.observability.tracing.conventions import Attributes
from jumar.util.text import replace_surrogates

_NOT_ERRORS = ("done", "paused", "interrupted", "rejected")
"""End reasons that are not errors. The last three are the user's choice."""
_MAX_SPAN_EVENTS = 128


class _OpenSpan(Struct, kw_only=True):
    """A span that has not ended yet."""

    name: str
    context: SpanContext
    parent: SpanContext | None
    start: float
    attributes: Attributes
    kind: SpanKind = SpanKind.INTERNAL
    events: list[SpanEvent] = []
    follows: SpanContext | None = None
    """The run that this one continues."""


class Tracer:
    """Listens to a session's events, and passes each span to `send` when it ends."""

    def __init__(
        self,
        session_id: str,
        events: Sequence[ev.Event],
        config: TraceConfig,
        redaction: Redaction,
        send: Callable[[ReadableSpan], None],
    ) -> None:
        self._session, self._events, self._config = session_id, events, config
        self._content = conventions.ContentAttributes(config, redaction)
        self._run: _OpenSpan | None = None
        self._last_run: SpanContext | None = None
        self._agents: dict[str, _OpenSpan] = {}
        self._calls: dict[tuple[str, str], _OpenSpan] = {}
        self._last_event_at: dict[str, float] = {}
        self._spent = Spent()
        self._model = ""
        self._now = 0.0
        self._tools: set[str] = set()
        # Replay the latest run without sending, to find the spans that a kill left open.
        self._send: Callable[[ReadableSpan], None] = lambda _: None
        started = latest_event(events, ev.SessionStarted)
        if started and started.session_id == session_id:
            begun = [e.id for e in events if isinstance(e, ev.TurnStarted | ev.TurnResumed)]
            for event in (started, *(events[begun[-1] - 1 :] if begun else ())):
                self.on_event(event)
        self._send = send
        self.abandon("killed")

    def on_event(self, event: ev.Event | Progress) -> None:
        if isinstance(event, Retrying):
            retry: Attributes = {"jumar.retry.attempt": event.attempt, "jumar.retry.delay": event.delay}
            retry |= self._content.attribute("jumar.retry.cause", event.reason)
            self._add_event(time.time(), "jumar.retry", retry)
        elif isinstance(event, ev.BaseEvent):
            self._on_journal_event(event)
            self._now = self._last_event_at[event.agent] = event.at

    def abandon(self, reason: str) -> None:
        """End every span that is still open, as an error."""
        self._end_run(self._now, reason, reason)

    def _on_journal_event(self, event: ev.Event) -> None:
        match event:
            case ev.SessionStarted():
                self._model = event.model
                self._tools.update(tool.name for tool in event.tools)
            case ev.TurnStarted() | ev.TurnResumed():
                self._begin_run(event)
            case ev.ModelReplied():
                self._on_reply(event)
            case _ if self._run is None:
                pass
            case ev.AgentStarted():
                self._tools.update(tool.name for tool in event.tools)
                self._agent_span(event.agent, event)
            case ev.AgentEnded():
                self._agent_span(event.agent, event)
                self._record_model_failure(event)
                error: str = "" if event.reason in _NOT_ERRORS else event.reason
                self._end(self._agents.pop(event.agent), event.at, error, {"jumar.end_reason": event.reason})
            case ev.ToolStarted():
                self._calls[event.agent, event.call_id] = self._tool_span(event, event.call_id, event.call)
            case ev.ToolFinished(result=result):
                span = self._calls.pop((event.agent, result.call_id), None)
                error = "tool_error" if result.is_error else ""
                if event.denied:
                    error = "denied"
                output = self._content.attribute("gen_ai.tool.call.result", result.text)
                self._end(span or self._tool_span(event, result.call_id), event.at, error, output)
            case ev.CheckRan(run=run):
                span = self._open_span(f"check {event.phase}", event, self._run, {}, run.seconds)
                error = "timeout" if run.timed_out else ""
                self._end(span, event.at, error, conventions.check_attributes(event))
            case ev.EvidenceGathered(evidence=evidence):
                span = self._open_span("evidence", event, self._run, {}, evidence.seconds)
                self._end(span, event.at, "", conventions.evidence_attributes(evidence))
            case ev.ApprovalAsked(question=question):
                self._add_event(event.at, "jumar.approval.asked", {"jumar.approval.kind": question.kind})
            case ev.ApprovalAnswered(answer=answer):
                self._add_event(event.at, "jumar.approval.answered", {"jumar.approved": answer.approved})
            case ev.Compacted():
                self._add_event(event.at, "jumar.compacted", {"jumar.compaction.step": event.step})
            case ev.TurnEnded():
                self._record_model_failure(event)
                self._run.attributes["jumar.verdict"] = event.judgement.verdict
                if level := event.judgement.evidence_level:
                    self._run.attributes["jumar.evidence.level"] = level
                self._end_run(event.at, event.reason, "" if event.reason in _NOT_ERRORS else event.reason)

    def _begin_run(self, event: ev.TurnStarted | ev.TurnResumed) -> None:
        self.abandon("harness_error")
        resumed = isinstance(event, ev.TurnResumed)
        attributes: Attributes = {"gen_ai.agent.name": "jumar", "jumar.resumed": resumed}
        self._run = self._open_span("invoke_workflow jumar", event, None, attributes)
        self._run.follows = self._last_run if resumed else None
        self._spent = Spent()
        self._agents[""] = self._open_agent("main", self._model, event.prompt, event, self._run)

    def _end_run(self, at: float, reason: str, error: str) -> None:
        if run := self._run:
            run.attributes |= conventions.total_attributes(self._spent)
            for span in (*self._calls.values(), *self._agents.values(), run):
                self._end(span, at, error, {"jumar.end_reason": reason})
            self._last_run = run.context
            self._run = None
            self._calls, self._agents = {}, {}

    def _agent_span(self, name: str, event: ev.Event) -> _OpenSpan:
        """A resumed subagent records no second start, so its span opens with the call that it serves."""
        if name not in self._agents:
            if (started := latest_event(self._events[: event.id], ev.AgentStarted, name)) is None:
                return self._agents.setdefault(name, self._open_agent(name, "", "", event, self._run, name))
            call = self._calls.get((started.caller, started.call_id))
            parent = call or self._agent_span(started.caller, event)
            span = self._open_agent(started.name, started.model, started.prompt, event, parent, name)
            span.start = span.start if started.id == event.id else parent.start
            self._agents[name] = span
        return self._agents[name]

    def _open_agent(
        self, name: str, model: str, prompt: str, event: ev.Event, parent: _OpenSpan | None, key: str = ""
    ) -> _OpenSpan:
        attributes = {"gen_ai.agent.name": name} | (conventions.model_attributes(model) if model else {})
        attributes |= self._content.prompt(prompt)
        return self._open_span(f"invoke_agent {name}", event, parent, attributes, key=key)

    def _on_reply(self, reply: ev.ModelReplied) -> None:
        # Memory learns from a turn once that has ended, perhaps while the next one runs.
        standalone = self._run is None or reply.purpose == "memory"
        parent = None if standalone else self._agent_span(reply.agent, reply)
        span = self._chat_span(reply, reply.model, parent, reply.seconds)
        if standalone:
            span.follows = self._last_run
        else:
            self._spent += Spent(1, reply.usage, reply.cost)
        if reply.purpose == "work" and not reply.agent:
            self._model = reply.model
        self._end(span, reply.at, "", conventions.reply_attributes(reply) | self._content.reply(reply))

    def _record_model_failure(self, end: ev.AgentEnded | ev.TurnEnded) -> None:
        """A call that fails leaves no event of its own."""
        if end.reason == "model_error":
            started = latest_event(self._events, ev.AgentStarted, end.agent) if end.agent else None
            seconds = end.at - self._last_event_at.get(end.agent, end.at)
            model = started.model if started else self._model
            span = self._chat_span(end, model, self._agents[end.agent], seconds)
            self._end(span, end.at, end.reason, self._content.attribute("jumar.error.message", end.text))

    def _chat_span(self, event: ev.Event, model: str, parent: _OpenSpan | None, seconds: float) -> _OpenSpan:
        attributes = conventions.model_attributes(model)
        name = attributes["gen_ai.request.model"]
        span = self._open_span(f"chat {name}", event, parent, attributes, seconds)
        span.kind = SpanKind.CLIENT
        return span

    def _tool_span(self, event: ev.Event, call_id: str, call: ToolCall | None = None) -> _OpenSpan:
        earlier = (self._events[index] for index in range(event.id - 1, -1, -1))
        replies = (e for e in earlier if isinstance(e, ev.ModelReplied) and e.agent == event.agent)
        call = call or next((c for reply in replies for c in reply.message.calls if c.id == call_id), None)
        # A name that no tool has is text from the model, which spans may not hold.
        real = isinstance(event, ev.ToolStarted) or (isinstance(event, ev.ToolFinished) and event.denied)
        name = call.name if call and (real or call.name in self._tools) else "unknown"
        attributes: Attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.type": "function",
            **(self._content.attribute("gen_ai.tool.call.arguments", call.arguments) if call else {}),
        }
        parent = self._agent_span(event.agent, event)
        return self._open_span(f"execute_tool {name}", event, parent, attributes)

    def _open_span(
        self,
        name: str,
        event: ev.Event,
        parent: _OpenSpan | None,
        attributes: Attributes,
        seconds: float = 0.0,
        key: str = "",
    ) -> _OpenSpan:
        # Ids follow from the journal, so that a later process can name the spans of an earlier one.
        digest = hashlib.sha256(ascii((self._session, event.id, event.at, name, key)).encode()).digest()
        outer = parent.context if parent else self._config.parent
        start = event.at - seconds
        operation = name.partition(" ")[0]
        return _OpenSpan(
            name=name,
            context=SpanContext(
                trace_id=outer.trace_id if outer else int.from_bytes(digest[:16]),
                span_id=int.from_bytes(digest[16:24]),
                is_remote=False,
                trace_flags=TraceFlags(TraceFlags.SAMPLED),
                trace_state=outer.trace_state if outer else None,
            ),
            parent=outer,
            start=max(start, parent.start) if parent else start,
            attributes={
                "gen_ai.operation.name": None if operation == "check" else operation,
                "gen_ai.conversation.id": self._session,
                **attributes,
            },
        )

    def _end(self, span: _OpenSpan, at: float, error: str, attributes: Attributes) -> None:
        if self._config.sampler.should_sample(None, span.context.trace_id, "").decision is Decision.DROP:
            return
        finished = ReadableSpan(
            replace_surrogates(span.name),
            span.context,
            span.parent,
            self._config.resource,
            _encodable(span.attributes | attributes | {"error.type": error or None}),
            span.events,
            links=[Link(span.follows)] if span.follows else [],
            kind=span.kind,
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=_nanoseconds(span.start),
            end_time=_nanoseconds(max(at, span.start)),
            instrumentation_scope=InstrumentationScope("jumar", __version__),
        )
        self._send(finished)

    def _add_event(self, at: float, name: str, attributes: Attributes) -> None:
        if self._run and len(self._run.events) < _MAX_SPAN_EVENTS:
            self._run.events.append(SpanEvent(name, _encodable(attributes), _nanoseconds(at)))


def _encodable(attributes: Attributes) -> dict[str, Any]:
    return {name: replace_surrogates(value) for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1000) * 1_000_000  # the journal counts milliseconds
