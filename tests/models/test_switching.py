"""Whole sessions that change their model, against the strict server."""

import base64
import io
import itertools
import json
import socket

import pytest

import jumar
from jumar import events as ev
from jumar.core.conversation import OUTCOME_UNKNOWN
from jumar.core.types.messages import Image
from support.model_server import EVERY_WIRE, HttpError, ModelServer, RawCall, Think, call
from support.model_server_types import SDKS
from support.runs import read_journal, write

pytestmark = SDKS
BUSY = HttpError(529, "Overloaded", "overloaded_error")
SUMMARIES = {"compaction": itertools.repeat("Files were read.")}


@pytest.fixture
def run(harness):
    """One turn, with every provider pointed at the server. Gives its report and events."""

    async def run(server, wire, prompt="Go on.", images=(), models=None, **options):
        environ = harness.environ | {"JUMAR_MAX_RETRIES": "0"}
        for each in EVERY_WIRE:
            environ |= server.env(each)
        providers = {"responses": {"baseUrl": f"{server.url}/v1", "api": "responses"}}
        settings = json.dumps({"providers": providers, "models": models or {}})
        model = wire and ("responses/gpt-5.5" if wire == "responses" else server.model(wire))
        given = harness.options(model, environ=environ, sandbox="none", settings=[settings], **options)
        events = []
        async with jumar.Session(given) as session:
            return await session.run(prompt, events.append, images=images), events

    return run


def of(events, kind):
    return [event for event in events if isinstance(event, kind)]


def png(width):
    from PIL import Image as Picture

    Picture.new("RGB", (width, 4)).save(data := io.BytesIO(), "png")
    return data.getvalue()


def reading(project, count):
    write(project, {f"{number}.txt": f"{'word ' * 20}\n" * 80 for number in range(count)})
    return [[Think("Next."), call("Read", file_path=f"{number}.txt")] for number in range(count)]


@pytest.mark.parametrize("first", EVERY_WIRE)
async def test_a_fork_continues_in_every_format_and_comes_back(run, project, first):
    write(project, {"shot.png": png(4)})
    shown, given = (base64.b64encode(png(width)).decode() for width in (4, 5))
    talkative = [[thought, "words " * 2_500, made] for thought, made in reading(project, 3)]
    last = [[Think("Private."), "Looking.", call("Read", file_path="shot.png")], call("Glob", pattern="*")]
    steps = itertools.chain([*talkative, *last, "Done."], itertools.repeat([Think("Mine."), "Ok."]))
    with ModelServer(steps, asides=SUMMARIES) as server:
        small = {"*": {"contextWindow": 20_000}}
        report, events = await run(server, first, "Look.", [Image("image/png", given)], small)
        assert report.done and any(event.dropped for event in of(events, ev.Compacted))
        killed, back = of(events, ev.ToolStarted)[-1], None
        for second in EVERY_WIRE:
            forked, _ = await run(server, second, resume=report.session_id, fork=True, resume_at=killed.id)
            sent = json.dumps(server.requests[-1])
            assert forked.done and OUTCOME_UNKNOWN in server.results()[-1]
            assert "Files were read." in sent and shown in sent and given in sent
            assert ("Private." in sent) == (second == first != "gemini")  # its signature goes alone
            back = back if second == first else forked.session_id
        assert (await run(server, first, resume=back))[0].done


async def test_a_fallback_takes_over_inside_a_subagent_and_each_model_has_its_own_cost(run, project):
    helper = call("Agent", subagent_type="Explore", description="Look", prompt="Look.")
    first, second = reading(project, 2)
    with ModelServer([[Think("Ask."), helper], first, BUSY, second, "Found.", "Done."]) as server:
        report, events = await run(server, "anthropic", fallback_model="gemini/sonnet")
    replies = [reply for reply in of(events, ev.ModelReplied) if reply.purpose == "work"]
    assert [(bool(reply.agent), reply.model.partition("/")[0]) for reply in replies] == [
        (False, "anthropic"),
        (True, "anthropic"),
        (True, "gemini"),
        (True, "gemini"),
        (False, "gemini"),
    ]
    assert report.done and "Found." in server.results()[0] and len(of(events, ev.ToolStarted)) == 3
    for reply, (fresh, output, cached) in ((replies[0], (2, 10, 0.1)), (replies[-1], (1.5, 7.5, 0.075))):
        used = reply.usage
        assert reply.cost == pytest.approx(
            (used.input * fresh + used.output * output + used.cache_read * cached) / 1e6
        )
    assert report.cost == pytest.approx(sum(spent.cost for spent in report.by_model.values()))


@pytest.mark.parametrize("how", ["resume", "fallback"])
async def test_a_model_with_a_smaller_window_is_sent_no_more_than_fits(run, project, how):
    steps = [*reading(project, 8), BUSY if how == "fallback" else "Read.", "Done."]
    small = {"ollama/*": {"contextWindow": 8_192}}
    with ModelServer(steps, asides=SUMMARIES) as server:
        report, events = await run(server, "anthropic", models=small, fallback_model="ollama/scripted")
        if how == "resume":
            report, events = await run(server, "ollama", models=small, resume=report.session_id)
    sent = [body for body in [*server.requests, *server.aside_requests] if body["model"] == "scripted"]
    assert report.text == "Done." and max(len(json.dumps(body)) for body in sent) < 4 * 8_192
    assert {event.window for event in of(events, ev.Compacted)} == {0}  # no window was taken for wrong


async def test_a_budget_counts_what_each_model_cost(run):
    dear = {"*": {"price": {"input": 0, "output": 100_000}}}  # ten cents for each token
    with ModelServer(itertools.repeat([Think("Hm."), call("Glob", pattern="*")])) as server:
        first, _ = await run(server, "openai", models=dear, max_budget_usd=1)
        again, _ = await run(server, "gemini", resume=first.session_id)
        assert (first.reason, again.reason, len(server.requests)) == ("max_budget", "max_budget", 1)
        await run(server, "gemini", resume=first.session_id, max_budget_usd=first.cost + 1e-6)
        assert len(server.requests) == 2 and "contents" in server.requests[1]


@pytest.mark.parametrize("arguments", ['{{"pattern": "{}', '{{"a": {{"b": "{}"}}', '{{"a": "{}" "b"}}'])
async def test_a_model_that_keeps_sending_broken_calls_is_stopped(run, arguments):
    with ModelServer(RawCall("Glob", arguments.format("x" * size)) for size in range(20)) as server:
        report, events = await run(server, "openai")
    assert (report.reason, len(server.requests), of(events, ev.ToolStarted)) == ("stuck", 5, [])


async def test_agents_get_calls_of_their_own_ids_from_a_server_that_repeats_one(run):
    helper = json.dumps({"subagent_type": "Explore", "description": "Look", "prompt": "Look."})
    steps = [
        RawCall("Agent", helper, "call_0"),
        RawCall("Glob", '{"pattern": "*"}', "call_0"),
        "None.",
        "Done.",
    ]
    with ModelServer(steps) as server:
        _, events = await run(server, "ollama")
    assert len({event.call_id for event in of(events, ev.ToolStarted)}) == 2


async def test_with_only_a_local_model_nothing_else_is_contacted(harness, project, monkeypatch):
    connect, look_up, places = socket.socket.connect, socket.getaddrinfo, set()

    def allow(place):
        places.add(place)
        assert place == own

    def connecting(self, address):
        if self.family != socket.AF_UNIX:
            allow(address[:2])
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", connecting)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *to, **how: allow(to[:2]) or look_up(*to, **how))
    write(
        project, {".jumar/agents/quick.md": "---\ndescription: Quick.\nmodel: claude-haiku-4-5\n---\nLook."}
    )
    helper = call("Agent", subagent_type="quick", description="Look", prompt="Look.")
    talkative = [["words " * 900, made] for _, made in reading(project, 4)]
    with ModelServer([helper, "Found.", *talkative, "Done."], asides=SUMMARIES) as server:
        own = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        environ = harness.environ | {"OLLAMA_HOST": server.url, "JUMAR_CONTEXT_WINDOW": "12000"}
        options = harness.options("ollama/scripted", environ=environ, sandbox="none", memory=True)
        async with jumar.Session(options) as session:
            report = await session.run("Always use tabs.")
    assert report.done and report.cost == 0 and places == {own}
    replies = of(read_journal(session.journal), ev.ModelReplied)
    assert {reply.purpose for reply in replies} == {"work", "compaction", "memory"}
    assert {(reply.model, bool(reply.agent)) for reply in replies} == {
        ("ollama/scripted", of_helper) for of_helper in (True, False)
    }


async def test_a_session_that_met_a_bad_key_continues_with_another_provider(run):
    with ModelServer([call("Glob", pattern="*"), HttpError(401, "No such key"), "Done."]) as server:
        failed, _ = await run(server, "anthropic")
        report, events = await run(server, "openai", "", resume=failed.session_id)
    assert (failed.reason, report.text, of(events, ev.ToolStarted)) == ("model_error", "Done.", [])


async def test_a_call_written_as_text_meets_the_normal_rules(run, project):
    written = json.dumps({"name": "Write", "arguments": {"file_path": "a.txt", "content": "a"}})
    with ModelServer([f"<tool_call>{written}</tool_call>", "Done."]) as server:
        report, _ = await run(server, "ollama", disallowed_tools=["Edit(a.txt)"])
    assert [made.name for made in report.denied] == ["Write"] and not (project / "a.txt").exists()
