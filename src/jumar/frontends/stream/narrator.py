"""A session's events, as the lines of stream-json."""

import uuid
from typing import Any

from msgspec import Struct

from jumar.agent.hooks.shapes import tool_input, tool_response
from jumar.core import events as ev
from jumar.core.journal_queries import last_turn
from jumar.core.protocols.tool import ToolOutput
from jumar.core.types.messages import Part, Text, Thinking, ToolCall, Usage
from jumar.core.types.progress import Progress, Retrying, TextDelta, ThinkingDelta
from jumar.frontends.shared.message_ids import uuid_of
from jumar.frontends.shared.result import usage_fields
from jumar.frontends.stream.lines import Frame, Send
from jumar.frontends.stream.partial import PartialMessage
from jumar.session.controls import Controls

_STOPS = {"tool_calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_LARGEST_IMAGES = 700_000
"""In base64. More would pass the SDK's limit on a line."""


class Wanted(Struct, kw_only=True):
    """What the client has asked to hear, beside the usual."""

    partial_messages: bool = False
    hook_events: bool = False
    subagent_text: bool = False
    own_messages: bool = False


class Narrator:
    def __init__(self, controls: Controls, send: Send, wanted: Wanted) -> None:
        self._controls, self._send, self._wanted = controls, send, wanted
        self.calls: dict[str, tuple[str, ToolCall]] = {}
        """Those that have no result yet, by id, each with its agent."""
        self.replies: list[ev.ModelReplied] = []
        """This process's."""
        self._helpers: dict[str, ev.AgentStarted] = {}
        self._partial: PartialMessage | None = None
        self._early: list[str] | None = []
        """Notices wait for the first `init`, which scripts expect on the first line."""

    def say(self, kind: str, **fields: Any) -> None:
        self._send(
            {"type": kind, "session_id": self._controls.session.id, "uuid": str(uuid.uuid4())} | fields
        )

    def begin_turn(self, facts: Frame) -> None:
        self.say("system", subtype="init", **facts)
        early, self._early = self._early or [], None
        for text in early:
            self.hear(ev.Notice(text))
        assert self._controls.main
        self.calls.clear()
        for event in last_turn(self._controls.main.log.branch()):  # which this turn may go on with
            self._note(event)

    def hear(self, news: ev.Event | Progress) -> None:
        match news:
            case TextDelta(text) | ThinkingDelta(text) if self._wanted.partial_messages:
                self._writing().write("text" if isinstance(news, TextDelta) else "thinking", text)
            case Retrying(reason, attempt, delay):
                self._end_partial()
                milliseconds = round(delay * 1000)
                self.say(
                    "system", subtype="api_retry", attempt=attempt, retry_delay_ms=milliseconds, error=reason
                )
            case ev.ModelReplied():
                self.replies.append(news)
                if news.purpose == "work":
                    self._reply(news)
                elif not news.agent and news.purpose != "memory":
                    self._end_partial()
            case ev.ToolFinished() if news.result.call_id in self.calls:
                self._result(news)
            case ev.AgentStarted() | ev.AgentEnded():
                self._helper(news)
            case ev.HookRan() if self._wanted.hook_events:
                self._hook(news)
            case ev.Compacted(step="summary" | "digest") if not news.agent:
                trigger = "auto" if self._in_turn() else "manual"
                sizes = {"trigger": trigger, "pre_tokens": news.before, "post_tokens": news.after}
                self.say("system", subtype="compact_boundary", compact_metadata=sizes, uuid=uuid_of(news))
            case ev.Notice(text=text) if self._early is not None:
                self._early.append(text)
            case ev.Notice(text=text):
                self.say("system", subtype="informational", level="warning", content=text)
            case ev.TurnEnded():
                self._end_partial()
        self._note(news)

    def _in_turn(self) -> bool:
        turn = last_turn(self._controls.main.log.branch()) if self._controls.main else ()
        marks = [e for e in turn if isinstance(e, ev.TurnStarted | ev.TurnResumed | ev.TurnEnded)]
        return bool(marks) and not isinstance(marks[-1], ev.TurnEnded)

    def _note(self, news: ev.Event | Progress) -> None:
        match news:
            case ev.ModelReplied():
                self.calls |= {call.id: (news.agent, call) for call in news.message.calls}
            case ev.ToolStarted(call=ToolCall() as call) if call.id in self.calls:
                self.calls[call.id] = (news.agent, call)
            case ev.ToolFinished():
                self.calls.pop(news.result.call_id, None)
            case ev.AgentStarted():
                self._helpers[news.agent] = news

    def _origin(self, agent: str) -> Frame:
        if helper := self._helpers.get(agent):
            return {"parent_tool_use_id": helper.call_id, "agent_id": agent, "subagent_type": helper.name}
        return {"parent_tool_use_id": None}

    def _reply(self, reply: ev.ModelReplied) -> None:
        blocks = [block for part in reply.message.parts if (block := _block(part))]
        stop, usage = _STOPS.get(reply.stop, "end_turn"), usage_fields(reply.usage)
        partial = self._writing() if self._wanted.partial_messages and not reply.agent else None
        if partial:
            partial.complete(blocks)
        message = _message(reply.model) | {"stop_reason": stop, "usage": usage}
        message["id"] = partial.id if partial else message["id"]
        for index, block in enumerate(blocks):
            if block["type"] == "tool_use" or not reply.agent or self._wanted.subagent_text:
                one = message | {"content": [block]}
                self.say("assistant", message=one, uuid=uuid_of(reply, index), **self._origin(reply.agent))
        if partial:
            self._end_partial(stop, usage)

    def _result(self, event: ev.ToolFinished) -> None:
        result, main, call = event.result, self._controls.main, self.calls[event.result.call_id][1]
        assert main
        content: Any = result.text
        if sum(len(image.base64) for image in result.images) > _LARGEST_IMAGES:
            content += "\n[The model was shown the image. It is too large for this line.]"
        elif result.images:
            sources = (
                {"type": "base64", "media_type": i.media_type, "data": i.base64} for i in result.images
            )
            content = [{"type": "text", "text": content}, *({"type": "image", "source": s} for s in sources)]
        block = {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": content,
            "is_error": result.is_error,
        }
        shaped: Any = f"Error: {result.text}"
        if not result.is_error:
            given = tool_input(call, main.site.workspace)
            output = ToolOutput(result.text, images=result.images, details=event.details)
            shaped = tool_response(call.name, given, output, main.site.root)
        message = {"role": "user", "content": [block]}
        self.say(
            "user", message=message, tool_use_result=shaped, uuid=uuid_of(event), **self._origin(event.agent)
        )

    def _helper(self, event: ev.AgentStarted | ev.AgentEnded) -> None:
        started = event if isinstance(event, ev.AgentStarted) else self._helpers[event.agent]
        task = {"task_id": event.agent, "tool_use_id": started.call_id, "uuid": uuid_of(event)}
        if isinstance(event, ev.AgentStarted):
            # Not "local_agent", for which the SDK keeps the input open: ours never outlast their turn.
            about = {"description": event.description, "subagent_type": event.name, "prompt": event.prompt}
            self.say("system", subtype="task_started", task_type="subagent", **task, **about)
            return
        status = {"done": "completed", "interrupted": "stopped"}.get(event.reason, "failed")
        tokens = sum(reply.usage.total for reply in self.replies if reply.agent == event.agent)
        milliseconds = round((event.at - started.at) * 1000)
        used = {"total_tokens": tokens, "tool_uses": event.calls, "duration_ms": milliseconds}
        ending = {"status": status, "output_file": "", "summary": event.text, "usage": used}
        self.say("system", subtype="task_notification", **task, **ending)

    def _hook(self, event: ev.HookRan) -> None:
        known = self.calls.get(event.call_id)
        name = f"{event.event}:{known[1].name}" if known else event.event
        hook = {"hook_id": uuid_of(event), "hook_name": name, "hook_event": event.event}
        outcome = "error" if event.outcome == "failed" else "success"
        self.say("system", subtype="hook_started", **hook)
        self.say(
            "system",
            subtype="hook_response",
            **hook,
            outcome=outcome,
            output=event.reason,
            decision=event.outcome,
        )

    def _writing(self) -> PartialMessage:
        if self._partial is None:
            assert self._controls.main
            self._partial = PartialMessage(
                lambda event: self.say("stream_event", event=event, parent_tool_use_id=None),
                _message(self._controls.main.parts.models.main.info.name),
            )
        return self._partial

    def _end_partial(self, stop_reason: str | None = None, usage: Frame | None = None) -> None:
        partial, self._partial = self._partial, None
        if partial:
            partial.end(stop_reason, usage)


def _message(model: str) -> Frame:
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": usage_fields(Usage()),
    }


def _block(part: Part) -> Frame | None:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Thinking(text, opaque) if text:
            return {
                "type": "thinking",
                "thinking": text,
                "signature": str((opaque or {}).get("signature", "")),
            }
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    return None
