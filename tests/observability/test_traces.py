"""Spans as a collector on loopback receives them."""

import asyncio
import json
import socket
import ssl
import sys

import pytest
import trustme
from opentelemetry import trace

import jumar
from jumar import events as ev
from jumar.core.protocols.model import Price
from jumar.observability.tracing import exporter
from jumar.testing import ScriptedModel, call
from jumar.util.errors import ModelError
from support.collector import Collector, attributes
from support.history import bash, cut_after, put
from support.model_server import ModelServer
from support.runs import write
from support.service import in_thread

RUN, MAIN, CHAT = "invoke_workflow jumar", "invoke_agent main", "chat model"
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
KEY = "dummy-0123456789-dummy"


@pytest.fixture
def sandbox():
    return "none"


@pytest.fixture
def collector(environ):
    with Collector() as collector:
        environ[ENDPOINT] = collector.url
        yield collector


def subagent(prompt, kind="Explore"):
    return call("Agent", prompt=prompt, subagent_type=kind)


def served(*inner, name="Explore"):
    return ("execute_tool Agent", [(f"invoke_agent {name}", list(inner))])


async def test_a_run_holds_its_agent_calls_and_checks_with_the_conventions_names(harness, collector):
    model = ScriptedModel([put("a", "x"), "Done."], price=Price(3, 15, 0, 0))
    provider = trace.get_tracer_provider()
    run = await harness.run(model, check="test -e a", memory=False)
    agent = (MAIN, [CHAT, "execute_tool Write", CHAT])
    assert collector.trees() == [(RUN, ["check baseline", "check final", agent])]
    chat, reply = collector.named(CHAT)[0], run.of(ev.ModelReplied)[0]
    assert chat.kind == chat.SPAN_KIND_CLIENT and attributes(chat) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": run.id,
        "gen_ai.provider.name": "scripted",
        "gen_ai.request.model": "model",
        "gen_ai.response.finish_reasons": ["tool_call"],
        "gen_ai.usage.input_tokens": reply.usage.input,
        "gen_ai.usage.output_tokens": reply.usage.output,
        "jumar.purpose": "work",
        "jumar.cost_usd": reply.cost,
    }
    whole = attributes(collector.named(RUN)[0])
    assert (whole["jumar.verdict"], whole["jumar.total.tokens"]) == ("verified", run.report.usage.total)
    assert collector.requests[0][0] == "/v1/traces" and collector.resource["service.name"] == "jumar"
    assert trace.get_tracer_provider() is provider and "collector" not in run.notices


async def test_parallel_subagents_in_parallel_sessions_keep_their_own_parents(harness, collector):
    scripts = {
        "go": [[subagent("a"), subagent("b")], "Done."],
        "a": [call("Glob", pattern="*"), "A."],
        "b": [call("Grep", pattern="x"), "B."],
    }

    def step(request):
        return scripts[request.messages[0].parts[0].text][len(request.messages) // 2]

    await asyncio.gather(*(harness.run([step] * 6, "go", memory=False) for _ in range(3)))
    trees = collector.trees()
    assert len(trees) == len({span.trace_id for span in collector.spans}) == 3
    for _, [(_, inner)] in trees:
        subagents = [served(CHAT, f"execute_tool {name}", CHAT) for name in ("Glob", "Grep")]
        assert [inner[0], *sorted(inner[1:3]), *inner[3:]] == [CHAT, *subagents, CHAT]


async def test_a_paused_subagent_resumes_in_a_run_that_links_to_the_first(harness, collector):
    async def pause(_):
        raise jumar.Pause

    flags = {"permission_mode": "default", "memory": False}
    first = await harness.run([subagent("a", "general-purpose"), put("a", "x")], approver=pause, **flags)
    await harness.run(["A.", "Done."], "", resume=first.id, **flags)
    assert collector.trees() == [
        (RUN, [(MAIN, [CHAT, served(CHAT, name="general-purpose")])]),
        (RUN, [(MAIN, [served("execute_tool Write", CHAT, name="general-purpose"), CHAT])]),
    ]
    paused, resumed = collector.named(RUN)
    assert attributes(paused)["jumar.end_reason"] == "paused" and not paused.status.code
    assert [(link.trace_id, link.span_id) for link in resumed.links] == [(paused.trace_id, paused.span_id)]


async def test_the_spans_that_a_kill_left_open_are_ended_on_resuming(harness, collector):
    first = await harness.run([bash("true"), "Done."], memory=False)
    cut_after(first, first.of(ev.ToolStarted)[0])
    del collector.spans[1:]  # the killed process would have sent its first model call alone
    await harness.run(["Done."], "", resume=first.id, memory=False)
    assert collector.trees() == [
        (RUN, [(MAIN, [CHAT, "execute_tool Bash"])]),
        (RUN, [(MAIN, ["execute_tool Bash", CHAT])]),
    ]
    assert attributes(collector.named(RUN)[0])["error.type"] == "killed"


async def test_an_interrupt_and_a_failing_model_end_every_span(harness, collector):
    model = ScriptedModel([subagent("a"), bash("sleep 60"), ModelError("server", "It is down.")])
    async with jumar.Session(harness.options(model, memory=False)) as session:
        await session.run("Go.", lambda e: isinstance(e, ev.ToolStarted) and e.agent and session.interrupt())
        await session.run("Again.")
    assert collector.trees() == [
        (RUN, [(MAIN, [CHAT, served(CHAT, "execute_tool Bash")])]),
        (RUN, [(MAIN, [CHAT])]),
    ]
    assert [attributes(run)["jumar.end_reason"] for run in collector.named(RUN)] == [
        "interrupted",
        "model_error",
    ]
    failed = collector.named(CHAT)[-1]
    assert failed.status.code == failed.status.STATUS_CODE_ERROR


@pytest.mark.parametrize("asked", [False, True])
async def test_content_goes_out_only_when_asked_for_and_secrets_never(harness, collector, project, asked):
    harness.environ |= {"MY_API_KEY": KEY, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": str(asked)}
    write(project, {"mark-path": f"mark-content {KEY}"})
    steps = [[call("Read", file_path="mark-path"), call("mark-tool")], "mark-answer"]
    await harness.run(steps, "mark-prompt", check="echo mark-check")
    for mark in (b"mark-path", b"mark-content", b"mark-answer", b"mark-prompt", b"mark-tool"):
        assert (mark in collector.raw) == asked
    assert KEY.encode() not in collector.raw and str(project).encode() not in collector.raw
    if asked:
        said = json.loads(attributes(collector.named(MAIN)[0])["gen_ai.input.messages"])
        assert said == [{"role": "user", "parts": [{"type": "text", "content": "mark-prompt"}]}]


async def test_the_standard_variables_come_from_the_session_alone(harness, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-of-the-process=1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "process=1")
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Collector(tls=tls) as collector:
        harness.environ |= {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f" {collector.url}/own ",
            "OTEL_EXPORTER_OTLP_CERTIFICATE": str(tmp_path / "ca.pem"),
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{KEY}, x-team = a",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_SERVICE_NAME": "bot",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=other,team=a%2Cb",
            "TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01",
        }
        run = await harness.run([bash("env"), "Done."], memory=False)
    path, headers = collector.requests[0]
    assert (path, headers["authorization"], headers["x-team"]) == ("/own", f"Bearer {KEY}", "a")
    assert "x-of-the-process" not in headers and KEY not in run.results[0]
    assert "process" not in collector.resource
    assert (collector.resource["service.name"], collector.resource["team"]) == ("bot", "a,b")
    assert len(collector.trees(b"\xcd" * 8)) == 1 and collector.spans[0].trace_id == b"\xab" * 16


@pytest.mark.parametrize(
    ("variables", "notice"),
    [
        ({"OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, ""),
        ({"TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-00"}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "a=b%0Ac"}, "no HTTP header can"),
        ({ENDPOINT: "collector:4318"}, "must look like http://"),
    ],
)
async def test_nothing_is_sent_when_switched_off_or_set_up_wrongly(harness, collector, variables, notice):
    harness.environ |= variables
    run = await harness.run(["Done."])
    assert run.report.done and not collector.requests
    assert ("No traces are sent" in run.notices) == bool(notice) and notice in run.notices


async def test_without_the_extra_there_is_a_notice(harness, collector, monkeypatch):
    monkeypatch.delitem(sys.modules, exporter.__name__)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    run = await harness.run(["Done."])
    assert run.report.done and "pip install '.[otel]'" in run.notices


@pytest.mark.parametrize("trust", [False, True])
async def test_a_project_can_neither_switch_traces_on_nor_redirect_them(harness, project, trust):
    with Collector() as theirs, Collector() as ours:
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": theirs.url, "OTEL_TRACES_EXPORTER": "otlp"}
        write(project, {".claude/settings.json": json.dumps({"env": env})})
        await harness.run(["Done."], trust=trust, approver=None)
        harness.environ[ENDPOINT] = ours.url
        await harness.run(["Done."], trust=trust, approver=None)
    assert ours.spans and not theirs.requests


async def test_a_dead_collector_costs_a_notice_and_a_busy_one_is_tried_again(harness, monkeypatch, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        harness.environ[ENDPOINT] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        run = await harness.run(["Done."], memory=False)
    assert run.report.done and "has not taken 3 spans" in run.notices and "refused" in run.notices

    with Collector([503]) as busy:
        harness.environ |= {ENDPOINT: busy.url, "OTEL_BSP_SCHEDULE_DELAY": "0"}
        async with jumar.Session(harness.options(ScriptedModel(["Done."]), memory=False)) as session:
            await session.run("Go.")
            async with asyncio.timeout(20):
                while not busy.requests:
                    await asyncio.sleep(0.01)
    assert busy.trees() == [(RUN, [(MAIN, [CHAT])])]

    monkeypatch.setattr(exporter, "CLOSE_SECONDS", 0.05)
    with Collector(hangs=True) as silent:
        harness.environ[ENDPOINT] = silent.url
        run = await harness.run([bash("true"), "Done."], memory=False)
    assert run.report.done and "it is too slow" in run.notices
    assert not [record for record in caplog.records if record.name.startswith("opentelemetry")]


async def test_a_redirect_is_not_counted_as_delivery(harness):
    with Collector([307]) as collector:
        harness.environ |= {ENDPOINT: collector.url, "OTEL_BSP_SCHEDULE_DELAY": "60000"}
        run = await harness.run(["Done."], memory=False)
    assert "has not taken 3 spans: HTTP 307" in run.notices


def test_the_service_traces_a_run_on_both_sides_of_its_review(harness, collector):
    options = harness.options(ScriptedModel([put("a", "x"), "Done."]), memory=False)
    with in_thread(options, [harness.project]) as client:
        client.wait(client.answer(client.wait(client.start(prompt="Go.", review=True)), "approve"))
    assert collector.trees() == [(RUN, [(MAIN, [CHAT, "execute_tool Write", CHAT])]), (RUN, [MAIN])]
    assert [mark.name for mark in collector.named(RUN)[0].events] == ["jumar.approval.asked"]


def test_a_collector_that_hangs_neither_keeps_the_process_alive_nor_prints_a_traceback(harness):
    with Collector(hangs=True) as silent, ModelServer(["Done."]) as server:
        env = server.env("anthropic") | {ENDPOINT: silent.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "600000"}
        done = harness.command("-p", "Go.", "--model", server.model("anthropic"), env=env)
    assert done.returncode == 0 and "it is too slow" in done.stderr
    assert "Traceback" not in done.stderr and "Failed to export" not in done.stderr
