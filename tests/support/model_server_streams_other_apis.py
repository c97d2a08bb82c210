"""Replies as OpenAI Responses, Gemini and Ollama stream them."""

import json

from support.model_server_steps import RawCall, Think
from support.model_server_streams import Stream, event, pieces, sign, size


def responses_event(kind, **fields):
    return event({"type": kind, "sequence_number": 0, **fields}, kind)


def gemini_event(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "index": 0}
    return event({"candidates": [candidate | ({"finishReason": finish} if finish else {})], **fields})


def ollama_line(data):
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def responses_stream(items, stop, account, tokens):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": []}
    stream = Stream([responses_event("response.created", response=head | {"status": "in_progress"})])
    output = []
    for index, item in enumerate(items):
        place = {"item_id": f"item_{index}", "output_index": index}
        phase = "commentary" if stop == "tool_calls" else "final_answer"
        begun, deltas, ending = _responses_item(item, place, account, phase)
        begun["id"] = place["item_id"]
        output.append(begun | ending)
        stream.content += stream.closing
        stream.content += [responses_event("response.output_item.added", output_index=index, item=begun)]
        stream.content += deltas
        stream.closing = [responses_event("response.output_item.done", output_index=index, item=output[-1])]
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(stop)
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": tokens // 2, "cache_write_tokens": 0},
        "output_tokens": size(items),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens + size(items),
    }
    status = "incomplete" if reason else "completed"
    last = {"status": status, "incomplete_details": reason and {"reason": reason}, "usage": usage}
    stream.closing.append(responses_event(f"response.{status}", response=head | last | {"output": output}))
    return stream


def _responses_item(item, place, account, phase):
    def deltas(kind, text, **fields):
        return [
            responses_event(f"response.{kind}.delta", delta=one, **place, **fields) for one in pieces(text)
        ]

    if isinstance(item, Think):
        ending = {
            "summary": [{"type": "summary_text", "text": item.text}],
            "encrypted_content": sign(account, item.text),
        }
        begun = {"type": "reasoning", "summary": [], "encrypted_content": "unfinished"}
        return begun, deltas("reasoning_summary_text", item.text, summary_index=0), ending
    if isinstance(item, RawCall):
        begun = {"type": "function_call", "call_id": item.id, "name": item.name, "arguments": ""}
        return begun, deltas("function_call_arguments", item.arguments), {"arguments": item.arguments}
    part = {"type": "output_text", "text": "", "annotations": []}
    opening = responses_event("response.content_part.added", content_index=0, part=part, **place)
    return (
        {"type": "message", "role": "assistant", "status": "in_progress", "content": [], "phase": phase},
        [opening, *deltas("output_text", item, content_index=0, logprobs=[])],
        {"status": "completed", "content": [part | {"text": item}]},
    )


def gemini_stream(items, stop, account, tokens):
    """The signature is on the first call, or else on an empty text at the end."""
    parts = []
    thought = "".join(item.text for item in items if isinstance(item, Think))
    signed = {"thoughtSignature": "A" + sign(account, thought)} if thought else {}  # 28 of base64
    for item in items:
        if isinstance(item, Think):
            parts += [{"text": piece, "thought": True} for piece in pieces(item.text)]
        elif isinstance(item, RawCall):
            made = {"id": item.id, "name": item.name, "args": json.loads(item.arguments)}
            parts.append({"functionCall": made, **signed})
            signed = {}
        else:
            parts += [{"text": piece} for piece in pieces(item)]
    usage = {
        "promptTokenCount": tokens,
        "cachedContentTokenCount": tokens // 2,
        "candidatesTokenCount": size(items),
        "thoughtsTokenCount": len(thought),
    }
    finish = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(stop, "STOP")
    last = gemini_event({"text": "", **signed}, finish=finish, usageMetadata=usage)
    return Stream([], [gemini_event(part) for part in parts], [last])


def ollama_stream(items, stop, account, tokens):
    def line(done=False, **message):
        reason = "length" if stop == "length" else "stop"
        ending = {"done_reason": reason, "prompt_eval_count": tokens, "eval_count": size(items)}
        said = {"role": "assistant", "content": "", **message}
        return ollama_line({"model": "scripted", "message": said, "done": done, **(ending if done else {})})

    lines = []
    for item in items:
        if isinstance(item, Think):
            lines += [line(thinking=piece) for piece in pieces(item.text)]
        elif isinstance(item, RawCall):
            function = {"name": item.name, "arguments": json.loads(item.arguments)}
            lines.append(line(tool_calls=[{"id": item.id, "function": function}]))
        else:
            lines += [line(content=piece) for piece in pieces(item)]
    return Stream([], lines, [line(done=True)])
