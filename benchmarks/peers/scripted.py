"""A model on loopback, in Anthropic's format, that asks at once for one shell command after another."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NUMBERS = " ".join(map(str, range(1000, 1200))).encode()


class Model(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, tool: str, steps: int, before: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tool, self.steps, self.before = tool, steps, before
        self.first_request = b""
        self.arrivals: list[float] = []
        self.departures: list[float] = []
        self.faults: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def step_times(self) -> list[float]:
        """From sending each call until the request with its result has been read, in milliseconds."""
        return [1000 * (back - sent) for sent, back in zip(self.departures, self.arrivals[1:], strict=False)]

    def next_block(self, body: bytes, arrived: float) -> dict:
        done = len(self.arrivals)
        self.arrivals.append(arrived)
        self.first_request = self.first_request or body
        if done and body.rfind(b"step-%d\\n%b" % (done, NUMBERS)) < 0:
            self.faults.append(f"step {done} came back without its output: {body[-600:]!r}")
        if done >= self.steps or self.faults:
            return {"type": "text", "text": "Done."}
        command = f"{self.before}echo step-{done + 1}; seq -s ' ' 1000 1199"
        return {
            "type": "tool_use",
            "id": f"toolu_{done:06}",
            "name": self.tool,
            "input": {"command": command},
        }


class _Handler(BaseHTTPRequestHandler):
    server: Model
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        arrived, tokens = time.perf_counter(), len(body) // 4
        if "count_tokens" in self.path:
            self.wfile.write(_response("application/json", json.dumps({"input_tokens": tokens})))
            return
        # Titles, summaries and the like get a sentence, and their time counts towards the step.
        is_step = self.headers.get("x-jumar-purpose", "work") == "work" and b'"input_schema"' in body
        block = self.server.next_block(body, arrived) if is_step else {"type": "text", "text": "Steps ran."}
        message = {
            "id": f"msg_{len(self.server.arrivals):06}",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-6",
            "content": [block],
            "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": tokens, "output_tokens": 20},
        }
        if re.search(rb'"stream": ?true', body):
            response = _response("text/event-stream", _streamed(message))
        else:
            response = _response("application/json", json.dumps(message))
        if is_step:
            self.server.departures.append(time.perf_counter())
        self.wfile.write(response)

    def do_HEAD(self) -> None:
        self.wfile.write(_response("text/plain", ""))

    def log_message(self, *_: object) -> None:
        pass


def _response(kind: str, text: str) -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()


def _streamed(message: dict) -> str:
    (block,) = message["content"]
    if block["type"] == "text":
        empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
