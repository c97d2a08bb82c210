"""Lines given to a real session, with no screen."""

import asyncio
import json

import pytest
from msgspec.structs import replace
from prompt_toolkit.buffer import CompletionState
from prompt_toolkit.completion import CompleteEvent, Completion
from prompt_toolkit.document import Document

from jumar import Answer, Hook
from jumar.core.events import Notice
from jumar.core.protocols.model import Price
from jumar.frontends.terminal import chat as chatting
from jumar.frontends.terminal.completer import PromptCompleter, meant
from jumar.frontends.terminal.render.activity import Activity
from jumar.frontends.terminal.render.rows import Page
from jumar.frontends.terminal.worker import Worker
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support.calc import BUGGY, FIX, TESTS, create
from support.mcp_client import config, raw, until
from support.model_server import ModelServer
from support.runs import marked_sleep, running, write

pytestmark = pytest.mark.anyio


class Listener:
    has_keys = False

    def __init__(self):
        self.said, self.drafts, self.questions, self.choices = [], [], [], []
        self.offer_draft = self.drafts.append

    def show(self, news):
        self.said += [news.text] if isinstance(news, Notice) else []

    def say(self, text, style=""):
        self.said.append(text)

    def table(self, rows):
        self.said += map(" ".join, rows)

    def report(self, report):
        self.said.append(report.text)

    async def approve(self, question):
        self.questions.append(question)
        return Answer(True)

    async def choose(self, title, rows, expected=True):
        return self.choices.pop(0)


@pytest.fixture
async def talk(harness):
    chats = []

    def begin(steps, **options):
        model = ScriptedModel(steps) if isinstance(steps, list) else steps
        chats.append(chat := chatting.Chat(harness.options(model, memory=False, **options), Listener()))
        return chat, chat.view

    yield begin
    for chat in chats:
        await chat.close()


async def test_servers_hold_up_no_turn_and_are_managed_and_offer_their_prompts(talk, tmp_path):
    model = ScriptedModel(["Early.", "Reviewed."])
    chat, view = talk(model, mcp_config=config(s=raw(f"gate={tmp_path / 'gate'}")))
    await chat.submit("Hello")
    await chat.submit("/mcp")
    assert view.said[-1].startswith("s: pending") and "Still starting" not in str(view.said)
    (tmp_path / "gate").touch()
    await chat.submit("/mcp__s__review a.py")
    assert 'Review {"file": "a.py"}' in "".join(message.text for message in model.requests[-1].messages)
    offers = PromptCompleter(lambda: chat.controls).get_completions(Document("/revi"), CompleteEvent())
    assert [one.display_text for one in offers] == ["/mcp__s__review file [focus]"]
    for action, state in (("disable", "disabled"), ("enable", "connected"), ("reconnect", "connected")):
        await chat.submit(f"/mcp {action} s")
        assert view.said[-1].startswith(f"s: {state}")
    with pytest.raises(UsageError, match="reconnect NAME"):
        await chat.submit("/mcp reconnect")


async def test_hooks_block_a_prompt_change_a_diff_and_hear_of_idleness_and_the_end(talk, monkeypatch):
    monkeypatch.setattr(chatting, "IDLE_SECONDS", 0.01)
    heard = []
    changed = {"hookEventName": "PreToolUse", "updatedInput": {"file_path": "a.txt", "content": "hook's\n"}}
    hooks = {
        "UserPromptSubmit": [
            Hook(lambda it: {"decision": "block", "reason": "No."} if "!" in it["prompt"] else {})
        ],
        "PreToolUse": [Hook(lambda _: {"hookSpecificOutput": changed})],
        "Notification": [Hook(lambda it: heard.append(it["notification_type"]))],
        "SessionEnd": [Hook(lambda it: heard.append(it["reason"]))],
    }
    steps = [call("Write", file_path="a.txt", content="model's\n"), "Done."]
    chat, view = talk(steps, hooks=hooks, permission_mode="default")
    await chat.submit("Push!")
    assert view.said[-1] == "A hook blocked the prompt: No."
    chat.stir()
    await asyncio.sleep(0.05)
    assert not heard
    await chat.submit("Write")
    assert view.drafts == ["Push!"]
    assert "+hook's" in view.questions[-1].diff and "model's" not in view.questions[-1].diff
    await until(lambda: "idle_prompt" in heard)
    await chat.close()
    assert heard[-1] == "prompt_input_exit"


async def test_background_jobs_end_only_with_an_undo_that_is_confirmed(talk, project):
    sleep = marked_sleep()
    job = call("Bash", command=sleep, run_in_background=True)
    chat, view = talk([[call("Write", file_path="a.txt", content="x"), job], "Done."])
    await chat.submit("Go")
    await until(lambda: running(sleep))
    view.choices = [1, 0]
    with pytest.raises(UsageError, match="nothing to redo"):
        await chat.submit("/redo")
    with pytest.raises(UsageError, match="99999"):
        await chat.submit("/rewind 99999")
    await chat.submit("/undo")
    assert view.said[-2:] == ["This ends the background jobs.", "Nothing was changed."] and running(sleep)
    await chat.submit("/undo")
    await until(lambda: not running(sleep))
    assert not (project / "a.txt").exists()


async def test_compaction_keeps_to_the_budget(talk):
    model = ScriptedModel(["Short."])
    model.info = replace(model.info, price=Price(1, 1, 1, 1))
    chat, _ = talk(model, max_budget_usd=0.000001)
    await chat.submit("Words. " * 2_000)
    with pytest.raises(UsageError, match=r"Nothing was compacted. Stopped after \$.*--max-budget-usd"):
        await chat.submit("/compact")
    assert not model.aside_requests


async def test_a_command_after_an_interrupt_does_not_set_the_queue_going(talk):
    chat, view = talk(["Heard."])
    view.prompt = view.say
    worker = Worker(chat, Activity(Page({}, "utf-8", lambda: 80)), view, view.said.append, lambda: None)
    worker.start(asyncio.sleep(60))
    worker.send("Later")
    await asyncio.sleep(0)
    worker.interrupt()
    await until(lambda: not worker.job)
    worker.send("/cost")
    await until(lambda: not worker.job)
    assert worker.queue == ["Later"]
    worker.go_on()
    await until(lambda: not worker.job)
    assert view.said[-1] == "Heard."


async def test_what_is_not_understood_is_said(talk, project):
    write(project, {"docs/a.md": "", ".claude/commands/diff.md": "Mine", ".claude/commands/ship.md": "Ship"})
    chat, view = talk(["Done."])
    for line, hint in (("/", "/help lists"), ("/status", "/help and /skills"), ("/shp", "mean /ship")):
        with pytest.raises(UsageError, match=hint):
            await chat.submit(line)
    await chat.submit("Ask @bob about @docs and @gone.py")
    assert "Not a file, so not attached: @docs, @gone.py" in view.said
    await chat.submit("/skills")
    assert [row.split()[0] for row in view.said if "jumar's own command" in row] == ["/diff"]


@pytest.mark.parametrize(
    ("typed", "offer", "taken"),
    [
        ("/he", "/help ", True),
        ("@.env", "@.env.example ", False),
        ("/help", "/help ", False),
        ("@acc", "@account.py ", True),
        ("@ant", "@account.py ", False),
    ],
)
def test_enter_takes_the_marked_offer_for_half_a_name(typed, offer, taken, tmp_path):
    (tmp_path / ".env").touch()
    assert bool(meant(CompletionState(Document(typed), [Completion(offer, -len(typed))]), tmp_path)) == taken


def test_a_headless_run_says_where_a_terminal_command_works(harness):
    with ModelServer([]) as server:
        done = harness.command("-p", "/compact", "--output-format", "json", env=server.env("anthropic"))
    assert done.returncode == 2 and "interactive terminal" in json.loads(done.stdout)["result"]


async def test_the_check_is_offered_once_and_known_failures_are_asked_about_once(talk, project):
    write(project, {"calc.py": BUGGY, "test_calc.py": TESTS})
    chat, view = talk(["It adds.", create("a", ""), "Made.", create("b", ""), "Made."])
    view.choices += [0, 0]
    await chat.start(prompted=False)
    assert "unittest (from " in view.said[0]
    await chat.submit("What does add do?")
    assert view.choices == [0] and "Nothing changed" in chat.last.judgement.reason
    for prompt in ("Make a.", "Make b."):
        await chat.submit(prompt)
        assert chat.last.verdict == "verified" and chat.last.judgement.still_failing

    chat, view = talk([FIX, "Fixed."])
    await chat.start(prompted=False)
    await chat.submit("/fix")
    assert view.said[0].startswith("Changes are judged by") and chat.last.judgement.fixed
    await chat.submit("/check off")
    chat, view = talk([])
    await chat.start(prompted=False)
    assert chat.controls.current_info.check is None and not view.said
