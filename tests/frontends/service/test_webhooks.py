import base64
import logging
import subprocess
import sys
from pathlib import Path

import pytest

from jumar import Answer, Session
from jumar.integrations.webhooks.endpoint import WebhookEndpoint
from jumar.integrations.webhooks.outbox import SCHEMA, Outbox, open_database
from jumar.testing import ScriptedModel, call
from jumar.webhooks import Webhook
from support.runs import eventually
from support.service import SECRET, TOKEN, in_thread

WRITE = call("Write", file_path="a.txt", content="one\n")


@pytest.fixture
def outbox(tmp_path, inbox, monkeypatch):
    monkeypatch.setattr("jumar.integrations.webhooks.outbox.DELAYS", (0, 0))
    db, warnings = open_database(tmp_path / "outbox.db", 1, SCHEMA), []
    next_secret = "whsec_" + base64.b64encode(bytes(32)).decode()
    outbox = Outbox(db, WebhookEndpoint(inbox.url, f"{next_secret} {SECRET}", {}), warnings.append)
    outbox.warnings = warnings
    outbox.post(b'{"type": "caf\xc3\xa9"}')
    yield outbox
    db.close()


async def test_a_message_is_tried_again_under_its_id_and_never_redirected(outbox, inbox):
    inbox.replies = [(500, {}), (307, {"location": "/elsewhere"})]
    await outbox.deliver(30)
    assert inbox.attempts == [("/hook", inbox.next()["id"])] * 3
    assert outbox.pending_count() == 0 and "redirects are not followed" in outbox.warnings[1]


@pytest.mark.parametrize(
    ("replies", "kept", "warning"),
    [
        ([(500, {})] * 3, 0, "dropped after 3 attempts"),
        ([(429, {"retry-after": "120"})], 1, "again in 120 s"),
        ([(410, {})], 1, "410 Gone"),
    ],
)
async def test_attempts_stop(outbox, inbox, replies, kept, warning):
    inbox.replies = list(replies)
    await outbox.deliver(30)
    assert (len(inbox.attempts), outbox.pending_count()) == (len(replies), kept)
    assert warning in outbox.warnings[-1]


def test_the_services_outbox_outlasts_a_restart(serving, inbox):
    inbox.replies = [(503, {"retry-after": "3600"})]
    with serving(["Done."]) as client:
        run = client.start(prompt="Do it.")
        eventually(lambda: client.warnings)
    with serving():
        assert inbox.next()["data"]["run_id"] == run["id"]
    assert inbox.attempts[0] == inbox.attempts[1]


async def test_the_library_pauses_and_goes_on(harness, project, inbox, environ, caplog):
    model, hook = ScriptedModel([WRITE, "Done."]), Webhook(inbox.url, SECRET, environ=environ, patience=0)
    inbox.replies = [(500, {})]
    with caplog.at_level(logging.WARNING):
        report = await hook.run("Write it.", harness.options(model, approver=None, permission_mode="default"))
    assert report.reason == "paused" and "1 undelivered webhook" in caplog.text

    assert await Webhook(inbox.url, SECRET, environ=environ).flush()
    asked = inbox.next()
    assert (asked["type"], asked["data"]["question"]["subject"]) == ("approval.tool", report.question.subject)
    options = harness.options(model, approver=None, resume=asked["data"]["run_id"])
    async with Session(options) as session:
        await session.answer(Answer(True))
    await hook.run("", options)
    assert inbox.next()["data"]["changed_files"] == ["a.txt"]


def test_the_example_receiver_answers(harness, project, environ):
    receiver = WebhookEndpoint("http://127.0.0.1:1", SECRET, {})  # its port is known only later
    options = harness.options(ScriptedModel([WRITE, "Done.\x1b[2J", "Still done."]), review=True)
    example = Path(__file__).parents[3] / "examples/webhook_receiver.py"
    env = environ | {"JUMAR_WEBHOOK_SECRET": SECRET, "JUMAR_SERVE_TOKEN": TOKEN}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        in_thread(options, [project], receiver=receiver) as client,
        subprocess.Popen([sys.executable, example, "0", client.url], env=env, **pipes) as process,
    ):
        try:
            receiver.url = process.stdout.readline().split()[-1]
            print("Think again.\napprove", file=process.stdin, flush=True)
            client.start(prompt="Write it.")
            shown = ""
            while " ended (" not in shown:
                shown += (line := process.stdout.readline())
                assert line
        finally:
            process.kill()
    assert "+one" in shown and "ended (done)" in shown and "Still done." in shown and "\x1b" not in shown
