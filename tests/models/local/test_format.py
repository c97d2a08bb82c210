import json

from hypothesis import given, settings
from hypothesis import strategies as st

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolCall, ToolResult
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.local.chat_format import IMAGE_NOTE, ToolReader, render

TEXT = st.lists(st.sampled_from('a u"\\\n\0é\u2028😀')).map("".join)
FIELDS = {"path": {"type": "string", "description": "Long."}, "mode": {"enum": ["a", "b"]}}
LOOK = ToolSpec("Look", "Look at a file. Say much more.", {"properties": FIELDS, "required": ["path"]})


def read(raw):
    shown = []
    reader = ToolReader(shown.append)
    for character in raw:
        reader.write(character)
    return reader.parts(), shown


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(TEXT, TEXT, st.booleans())
def test_thought_and_answer_stream_as_the_text_that_they_encode(thought, answer, escaped):
    thought, answer = f'"answer": "{thought}😀', f"{answer}\\"
    parts, shown = read(json.dumps({"thought": thought, "answer": answer}, ensure_ascii=escaped))
    assert parts == (Thinking(thought), Text(answer))
    for kind, text in ((ThinkingDelta, thought), (TextDelta, answer)):
        assert "".join(delta.text for delta in shown if isinstance(delta, kind)) == text


def test_no_cut_of_a_call_can_run():
    raw = json.dumps({"thought": "Hm", "tool": "Look", "arguments": {"path": "a}"}})
    for end in range(raw.index("Look"), len(raw)):
        call = read(raw[:end])[0][-1]
        assert call.fault and call.arguments == {}
    assert read(raw)[0][-1].arguments == {"path": "a}"}


def test_lone_surrogates_are_replaced():
    assert read(r'{"thought": "", "answer": "\ud800 \udc00\ud800"}')[0] == (Text("\ufffd \ufffd\ufffd"),)
    assert read(r'{"thought":"","tool":"T","arguments":{"a":"\ud800"}}')[0][0].arguments == {"a": "\ufffd"}


def test_history_takes_the_format_of_a_reply():
    image = Image("image/png", "AAAA")
    messages = [
        Message("user", (Text("Hi"), image)),
        Message("user", (Text("Go"),)),
        Message("assistant", (Thinking("Mine"), ToolCall("1", "Look", {"path": "é"})), origin="local/m"),
        Message("user", (ToolResult("1", "", is_error=True, images=(image,)),)),
        Message("assistant", (Thinking("Theirs"), Text("Done")), origin="other/m"),
        Message("user", (Text("More"),)),
    ]
    (role, system), *turns = chat = render(Request("Rules", messages, [LOOK]), "local/m")
    assert role == "system" and system.startswith("Rules\n")
    assert system.endswith('\n- Look {path: string, mode?: "a"|"b"}: Look at a file.')
    assert turns == [
        ("user", f"Hi\n\n{IMAGE_NOTE}\n\nGo"),
        ("assistant", '{"thought": "Mine", "tool": "Look", "arguments": {"path": "é"}}'),
        ("user", f"Error from Look:\n(no output)\n\n{IMAGE_NOTE}"),
        ("assistant", '{"thought": "", "answer": "Done"}'),
        ("user", "More"),
    ]
    assert render(Request("Rules", messages[:4], [LOOK]), "local/m") == chat[:4]
    assert render(Request("", messages[4:]), "local/m") == [("assistant", "Done"), ("user", "More")]
