"""What one server and model take, and how that changes when the server refuses a request."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct, field, structs

from jumar.models.failures import Failure

Reasoning = Literal["levels", "budget", "none"]
"""How a model's thinking is steered: by named levels, by a number of tokens, or not at all."""

_BUDGETS = {"low": 2_048, "medium": 8_192, "high": 16_384, "xhigh": 24_576, "max": 24_576}


class Quirks(Struct, frozen=True, kw_only=True):
    """The defaults are the most common form."""

    reasoning: Reasoning | None = None
    """None when it is not known."""
    effort: str | None = None
    thinking: bool | None = None
    thinking_tokens: int | None = None
    summaries: bool = True
    native_tools: bool = True
    schema: Literal["json_schema", "json_object"] | None = "json_schema"
    temperature: bool = True
    stop: bool = True
    window: int = 0
    """For a server that must be told."""
    prefill: Mapping[str, Any] | None = None
    """The fields that make the server go on with a begun reply. None if it cannot."""
    least_thinking: str = "disabled"
    """Anthropic's word for thinking that is off."""

    # The rest is for Chat Completions.
    limit_field: str = "max_tokens"
    user_after_tool: bool = True
    stream_options: bool = True
    effort_in_object: bool = False
    thinking_on: Mapping[str, Any] = {}
    thinking_off: Mapping[str, Any] = field(default_factory=lambda: {"reasoning_effort": "none"})
    with_every_reply: Mapping[str, Any] = {}
    """Fields that an earlier reply must have, even another model's."""
    by_model: Mapping[str, Mapping[str, Any]] = {}
    """More fields of the request, by how the model's name begins."""
    reports_cost: bool = False

    @property
    def budget(self) -> int | None:
        """The tokens to think in, if thinking is asked for."""
        usual = _BUDGETS.get(self.effort or "", _BUDGETS["medium"] if self.thinking else None)
        return None if self.thinking is False else self.thinking_tokens or usual


_OWN_THINKING = {"reasoning": "none", "effort": None, "thinking": None, "thinking_tokens": None}
_NO_TOOLS = (
    r"does not support tools|support tool use|--jinja|enable-auto-tool-choice"
    r"|(tools|tool use|(tool|function) calling)\W+ ?(is|are) not (supported|enabled)"
)

# A server's complaint, a word that the request must have held, the change, and what the user is told.
_CONCESSIONS: tuple[tuple[str, bytes, Mapping[str, Any], str], ...] = (
    (
        "max_completion_tokens.{1,2} instead",
        b'"max_tokens"',
        {"limit_field": "max_completion_tokens"},
        "wants max_completion_tokens",
    ),
    (
        "reasoning_effort to .none",
        b'"tools"',
        {"thinking": False, "effort": None},
        "takes tools only with reasoning off, so it is off",
    ),
    (_NO_TOOLS, b'"tools"', {"native_tools": False}, "takes no tools, so they are described in the prompt"),
    (
        "must alternate|after role .tool",
        b'"tool_call_id"',
        {"user_after_tool": False},
        "wants roles to alternate, so messages are merged",
    ),
    (
        "stream_options",
        b'"stream_options"',
        {"stream_options": False},
        "does not take stream_options, so tokens may be estimated",
    ),
    (
        "unsupported.{0,200}temperature|temperature.{0,200}not supported",
        b'"temperature"',
        {"temperature": False},
        "does not take a temperature, so its own applies",
    ),
    (
        "unsupported parameter: .stop",
        b'"stop"',
        {"stop": False},
        "does not take stop sequences, so replies may run on",
    ),
    (
        r"reasoning.summar|thinking\.display|include.?thoughts",
        b"",
        {"summaries": False},
        "gives no summary of the model's thinking, so none is shown",
    ),
)
_ABOUT_EFFORT = r"effort|thinking.?level|think value"
_ABOUT_THINKING = (
    r"adaptive|thinking\.type|budget_tokens|thinking.?(budget|config)|budget \d+ is invalid|thinking mode"
    r"|support thinking|`thinking` is enabled|chat_template_kwargs|reasoning is mandatory"
)
_ABOUT_SCHEMA = r"schema|response_format|output_config\.format|text\.format|grammar|json mode|\bformat\b"
_NEARER = {"max": "xhigh", "xhigh": "high"}


def concede(dialect: Quirks, failure: Failure, body: bytes, *, schema: bool) -> tuple[Quirks, str] | None:
    """A dialect that the server may accept, and what changed. No change can be made twice."""
    changes: list[tuple[Mapping[str, Any], str]] = [
        (change, told)
        for complaint, word, change, told in _CONCESSIONS
        if failure.mentions(complaint) and word in body
    ]
    if failure.mentions("between_tools") and dialect.thinking is False:
        effort = "high" if dialect.effort in _NEARER else dialect.effort  # it goes with no higher one
        told = "turns thinking off but for notes between calls, at an effort of high or less"
        changes.append(({"least_thinking": "between_tools", "effort": effort}, told))
    if failure.mentions(_ABOUT_EFFORT) and dialect.thinking is not False and dialect.effort:
        nearer = _NEARER.get(dialect.effort)
        told = f"does not take the effort {dialect.effort}, so {nearer or 'its own'} applies"
        changes.append(({"effort": nearer}, told))
    elif failure.mentions(f"{_ABOUT_EFFORT}|{_ABOUT_THINKING}") and dialect.thinking is False:
        changes.append(
            ({"thinking": None, "effort": "low"}, "cannot turn thinking off, so the effort is low")
        )
    elif failure.mentions(_ABOUT_THINKING):
        changes.append((_OWN_THINKING, "refused the thinking settings, so the model's own apply"))
    if schema and failure.mentions(_ABOUT_SCHEMA):
        changes.append(({"schema": None}, "does not enforce this schema, so the model is only asked for it"))
    for change, told in changes:
        if (changed := structs.replace(dialect, **change)) != dialect:
            return changed, f"The server {told}."
    return None
