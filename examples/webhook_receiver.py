"""Receives the webhooks of `jumar serve`, and asks you each question at this terminal.

pip install standardwebhooks
export JUMAR_WEBHOOK_SECRET="whsec_$(openssl rand -base64 32)" JUMAR_SERVE_TOKEN="$(openssl rand -hex 32)"
jumar serve --review --webhook http://127.0.0.1:9000 &
python webhook_receiver.py 9000 http://127.0.0.1:8765
"""

import json
import os
import queue
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

if not (os.environ.get("JUMAR_WEBHOOK_SECRET") and os.environ.get("JUMAR_SERVE_TOKEN")):
    sys.exit("Set JUMAR_WEBHOOK_SECRET and JUMAR_SERVE_TOKEN to the values that the service has.")
# A command may be able to read this process's environment. A real receiver runs as another user.
verifier = Webhook(os.environ["JUMAR_WEBHOOK_SECRET"])
token = os.environ["JUMAR_SERVE_TOKEN"]
messages = queue.Queue()
seen = set()  # a real receiver stores these, and each message, before it confirms


class Handler(BaseHTTPRequestHandler):
    """Verifies each webhook's signature, and queues its message."""

    timeout = 10

    def do_POST(self):
        try:
            size = min(abs(int(self.headers.get("content-length", 0))), 1 << 20)
            message = verifier.verify(self.rfile.read(size), dict(self.headers))
        except (WebhookVerificationError, ValueError):
            self.send_error(401)
            return
        if self.headers["webhook-id"] not in seen:  # a message may come twice
            seen.add(self.headers["webhook-id"])
            messages.put(message)
        self.send_response(204)  # at once: the answer goes by a request of its own
        self.end_headers()

    def log_message(self, *_):
        pass


def show(text):
    """Print text with control characters escaped, since a model wrote it."""
    print("".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text), flush=True)


def ask(service, run_id, question):
    show(f"\nRun {run_id} asks ({question['kind']}): {question['reason']}")
    show(f"{question['subject']}\n{question['diff']}")
    if question["truncated"]:
        show("(cut short)")
    while not (line := input("approve, deny, or say what to change: ").strip()):
        pass
    reply = {"decision": line} if line in ("approve", "deny") else {"decision": "revise", "feedback": line}
    request = urllib.request.Request(
        f"{service}/v1/runs/{run_id}/questions/{question['id']}/answer",
        json.dumps(reply).encode(),
        {"authorization": f"Bearer {token}", "content-type": "application/json"},
    )
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    except urllib.error.HTTPError as refusal:
        show(json.load(refusal)["error"]["message"])
    except OSError as error:
        show(f"The service cannot be reached: {error}")


def main(port="9000", service="http://127.0.0.1:8765"):
    server = HTTPServer(("127.0.0.1", int(port)), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    show(f"Listening on http://127.0.0.1:{server.server_port}")
    while True:
        data = messages.get()["data"]
        if "question" in data:
            ask(service, data["run_id"], data["question"])
        else:
            show(f"\nRun {data['run_id']} ended ({data['reason']}): {data['verdict']}. {data['text']}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (EOFError, KeyboardInterrupt):
        show("\nStopped. Open questions can still be answered on the review page.")
