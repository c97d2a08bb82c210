"""The service as its clients meet it: in a thread or as a process, with a receiver for its webhooks.

with in_thread(harness.options(ScriptedModel([...])), [project]) as client:
    run = client.wait(client.start(prompt="Do it.", review=True))
    client.answer(run, "approve")
"""

import asyncio
import base64
import contextlib
import json
import queue
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import msgspec
from standardwebhooks import Webhook

from jumar.frontends.service.config import ServiceConfig
from jumar.frontends.service.server import listen, serve
from jumar.testing import ScriptedModel
from support.runs import eventually

TOKEN = "dummy-token-for-the-tests"
SECRET = "whsec_" + base64.b64encode(b"a dummy secret of thirty-two b..").decode()


class Client(httpx2.Client):
    def __init__(self, url, token=TOKEN):
        self.url, self.port = url, int(url.rpartition(":")[2])
        headers = {"authorization": f"Bearer {token}"}
        plain = {"trust_env": False, "verify": False, "limits": httpx2.Limits(max_connections=None)}
        super().__init__(base_url=f"{url}/v1", headers=headers, timeout=60, **plain)

    def ok(self, method, path, **more):
        response = self.request(method, path, **more)
        assert response.is_success, response.text
        return response.json()

    def start(self, **start):
        return self.ok("POST", "/runs", json=start)

    def view(self, run):
        return self.ok("GET", f"/runs/{run['id']}")

    def say(self, run, text):
        return self.ok("POST", f"/runs/{run['id']}/messages", json={"text": text})

    def answer(self, run, decision, feedback=""):
        path = f"/runs/{run['id']}/questions/{run['question']['id']}/answer"
        return self.ok("POST", path, json={"decision": decision, "feedback": feedback})

    def frames(self, run, **more):
        """Each as (id or None, name, data), until the run is paused or has ended."""
        with self.stream("GET", f"/runs/{run['id']}/events", **more) as response:
            assert response.status_code == 200
            fields = {}
            for line in response.iter_lines():
                name, _, value = line.partition(": ")
                fields[name] = value
                if not line and "data" in fields:
                    yield int(fields.get("id", 0)) or None, fields["event"], json.loads(fields["data"])
                    fields = {}

    def events(self, run, kind=None):
        return [data for id, name, data in self.frames(run) if id and kind in (None, name)]

    def wait(self, run):
        """The run, once it is paused or has ended."""
        return [data for _, name, data in self.frames(run) if name == "status"][-1]


@contextlib.contextmanager
def in_thread(options, roots, **config):
    """`config` are the fields of `ServiceConfig`. The client has the operator's `warnings`."""
    started, warnings = queue.Queue(), []

    async def main():
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        try:
            await serve(
                made, listener, stop, lambda: started.put(lambda: loop.call_soon_threadsafe(stop.set))
            )
        except Exception as error:
            started.put(error)

    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        options = msgspec.structs.replace(options, approver=None)
        made = ServiceConfig(
            options=options, roots=tuple(roots), token=TOKEN, port=port, warn=warnings.append, **config
        )
        thread = threading.Thread(target=asyncio.run, args=[main()], daemon=True)
        thread.start()
        if isinstance(stop := started.get(timeout=60), Exception):
            raise stop
        try:
            with Client(f"http://127.0.0.1:{port}") as client:
                client.warnings = warnings
                yield client
        finally:
            stop()
            thread.join()
    assert started.empty(), started.get()


@contextlib.contextmanager
def as_process(harness, *flags, env=None):
    """`jumar serve` in the harness's project. The client has its `process`, and the file of its `log`."""
    log = harness.project.parent / "serve.log"
    env = {"JUMAR_SERVE_TOKEN": TOKEN, "JUMAR_WEBHOOK_SECRET": SECRET} | (env or {})
    with (
        log.open("wb") as file,
        harness.start("serve", "--port", "0", *flags, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            eventually(lambda: "The token is in" in log.read_text() or process.poll() is not None, 60)
            assert process.poll() is None, log.read_text()
            with Client(re.search(r" at (http\S+)", log.read_text())[1]) as client:
                client.process, client.log = process, log
                yield client
        finally:
            process.terminate()
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()
                raise


class Inbox:
    """Takes webhooks, verified by the reference library. `replies` are (status, headers), then 204."""

    def __init__(self, replies=(), secret=SECRET):
        self.messages, self.attempts, self.replies = [], [], list(replies)
        self._verifier, self._taken = Webhook(secret), 0

    def __enter__(self):
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                message = inbox._verifier.verify(body, dict(self.headers)) | {
                    "id": self.headers["webhook-id"]
                }
                status, headers = inbox.replies.pop(0) if inbox.replies else (204, {})
                inbox.attempts.append((self.path, message["id"]))
                if status == 204 and all(message["id"] != known["id"] for known in inbox.messages):
                    inbox.messages.append(message)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/hook"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def next(self):
        eventually(lambda: len(self.messages) > self._taken, 60)
        self._taken += 1
        return self.messages[self._taken - 1]


class HeldModel(ScriptedModel):
    """It replies only while `open` is set. `waiting` counts the requests that it has held."""

    def __init__(self, steps):
        super().__init__(steps)
        self.open, self.waiting = threading.Event(), 0

    async def reply(self, request, emit):
        self.waiting += not self.open.is_set()
        while not self.open.is_set():
            await asyncio.sleep(0.005)
        return await super().reply(request, emit)


def user_text(request):
    """All the text of the user's side in a scripted model's request."""
    parts = (part for message in request.messages if message.role == "user" for part in message.parts)
    return "\n".join(part.text for part in parts)
