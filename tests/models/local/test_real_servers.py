"""Real ollama and llama-server, in each format that they speak. Run by scripts/test-local-servers."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import urllib.request

import pytest

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.protocols.model_settings import EndpointSettings, ModelOverride, ModelSettings
from jumar.core.types.messages import Message, Text, ToolResult
from jumar.core.types.progress import Retrying, TextDelta, WarningMessage
from jumar.models.loader import open_model
from jumar.util.errors import ModelError
from support.runs import eventually

pytestmark = pytest.mark.slow

CODE = ToolSpec(
    "door_code",
    "Get the code of a door.",
    {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
)
# The model's own template has no tools. These two give it the common form, and examples to follow.
EXAMPLE = "".join(
    f"<|im_start|>user\nOpen the {door} door.<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
    f'{{"name": "door_code", "arguments": {{"door": "{door}"}}}}\n</tool_call><|im_end|>\n'
    f"<|im_start|>user\n<tool_response>\n{code}\n</tool_response><|im_end|>\n"
    f"<|im_start|>assistant\nThe code is {code}.<|im_end|>\n"
    for door, code in [("blue", 8153), ("green", 2906), ("white", 6381)]
)
JINJA = (
    "{% macro said(content) %}{% if content is string %}{{ content }}"
    "{% elif content %}{% for part in content %}{{ part.text }}{% endfor %}{% endif %}{% endmacro %}"
    "{% if tools %}<|im_start|>system\nTools:{% for tool in tools %} {{ tool.function | tojson }}{% endfor %}"
    "<|im_end|>\n" + EXAMPLE + "{% endif %}"
    "{% for m in messages %}{% if m.role == 'tool' %}"
    "<|im_start|>user\n<tool_response>\n{{ said(m.content) }}\n</tool_response><|im_end|>\n"
    "{% else %}<|im_start|>{{ m.role }}{{ '\\n' }}{{ said(m.content) }}{% for call in m.tool_calls or [] %}"
    '<tool_call>\n{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "\n</tool_call>{% endfor %}<|im_end|>\n{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GO = (
    "{{ if .Tools }}<|im_start|>system\nTools:{{ range .Tools }} {{ .Function }}{{ end }}<|im_end|>\n"
    + EXAMPLE
    + '{{ end }}{{ range .Messages }}{{ if eq .Role "tool" }}'
    "<|im_start|>user\n<tool_response>\n{{ .Content }}\n</tool_response><|im_end|>\n"
    "{{ else }}<|im_start|>{{ .Role }}\n{{ .Content }}{{ if .ToolCalls }}<tool_call>\n{{ range .ToolCalls }}"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\n{{ end }}</tool_call>{{ end }}'
    "<|im_end|>\n{{ end }}{{ end }}<|im_start|>assistant\n"
)
# It leaves the model's own last message open.
PLAIN = (
    "{{ range $at, $_ := .Messages }}{{ if $at }}<|im_end|>\n{{ end }}"
    "<|im_start|>{{ .Role }}\n{{ .Content }}"
    '{{ if and (eq (len (slice $.Messages $at)) 1) (ne .Role "assistant") }}'
    "<|im_end|>\n<|im_start|>assistant\n{{ end }}{{ end }}"
)
SPOKEN = [
    *(("llamacpp", api) for api in ("chat", "responses", "messages")),
    *(("ollama", api) for api in ("ollama", "chat", "responses", "messages")),
]


@contextlib.contextmanager
def running(command, home, health):
    """`{port}` in the command is a free port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}

    def healthy():
        assert server.poll() is None, (home / "log").read_text()
        with contextlib.suppress(OSError):
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + health).status == 200
            )

    words = [str(word).replace("{port}", str(port)) for word in command]
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(words, env=env, stdout=log, stderr=log, start_new_session=True) as server,
    ):
        try:
            eventually(healthy, 180)
            yield url, env
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def llama_server(home, gguf, window, *more):
    command = ["llama-server", "-m", gguf, "--port", "{port}", "-c", window, "--parallel", 1, "--offline"]
    return running([*command, "--jinja", "--temp", 0, "--no-warmup", "--threads", 1, *more], home, "/health")


@pytest.fixture(scope="module")
def llamacpp(tmp_path_factory, smol):
    home = tmp_path_factory.mktemp("llamacpp")
    (home / "tools.jinja").write_text(JINJA)
    with llama_server(home, smol[0], 2048, "--chat-template-file", home / "tools.jinja") as (url, _):
        yield url


@pytest.fixture(scope="module")
def tiny_llamacpp(tmp_path_factory, smol):
    with llama_server(tmp_path_factory.mktemp("tiny-llamacpp"), smol[0], 8192) as (url, _):
        yield url


@pytest.fixture(scope="module")
def ollama(tmp_path_factory, smol):
    home = tmp_path_factory.mktemp("ollama")
    with running(["ollama", "serve"], home, "/api/version") as (url, env):
        for name, gguf, template, more in [
            ("smol", smol[0], GO, "PARAMETER num_ctx 2048"),
            ("tiny", smol[0], PLAIN, ""),
        ]:
            lines = [
                f"FROM {gguf}",
                f'TEMPLATE """{template}"""',
                "PARAMETER temperature 0\nPARAMETER num_thread 1",
                more,
            ]
            (home / "Modelfile").write_text("\n".join(lines))
            subprocess.run(["ollama", "create", name], cwd=home, env=env, check=True, capture_output=True)
        yield url


@pytest.fixture
def url(request):
    """Of the server whose fixture the parameter names."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def connect(url, tmp_path):
    async def connect(provider, model, api=None, *, window=None, small=None):
        settings = ModelSettings(
            endpoints={provider: EndpointSettings(base_url=url, api=api)},
            overrides={"*": ModelOverride(context_window=window, small=small)},
        )
        opening = open_model(
            f"{provider}/{model}",
            environ={"JUMAR_MAX_RETRIES": "0", "JUMAR_FIRST_TOKEN_TIMEOUT": "120"},
            cache=tmp_path,
            emit=show,
            confirm=None,
            settings=settings,
        )
        return await stack.enter_async_context(contextlib.aclosing(await opening))

    connect.shown = []
    show = connect.show = connect.shown.append
    async with contextlib.AsyncExitStack() as stack:
        yield connect


def user(*parts):
    return Message("user", tuple(Text(part) if isinstance(part, str) else part for part in parts))


@pytest.mark.parametrize(
    ("url", "provider", "api"), [(one, one, api) for one, api in SPOKEN], indirect=["url"]
)
async def test_a_turn_with_a_call_and_its_result(connect, provider, api):
    model = await connect(
        provider, "smol", api, window=2048 if api != "ollama" and provider == "ollama" else None
    )
    assert (model.info.context_window, model.info.price.output) == (2048, 0)
    messages = [user("Open the red door.")]
    # Ollama's compatible formats take a missing temperature for 1, whatever the Modelfile says.
    first = await model.reply(
        Request("", messages, [CODE], temperature=0, max_output_tokens=40), connect.show
    )
    assert first.stop == "tool_calls", first
    (made,) = first.message.calls
    assert (made.name, made.arguments) == ("door_code", {"door": "red"})
    assert not re.fullmatch("[0-9a-f]{9}", made.id), "the server did not parse the call itself"
    messages += [first.message, user(ToolResult(made.id, "4729"))]
    second = await model.reply(
        Request("", messages, [CODE], temperature=0, max_output_tokens=20), connect.show
    )
    assert second.stop == "end" and "4729" in second.message.text
    assert second.usage.total > first.usage.total > first.usage.output > 0
    assert not [one for one in connect.shown if isinstance(one, WarningMessage | Retrying)]


TINY = [("llamacpp", "tiny_llamacpp"), ("ollama", "ollama")]


@pytest.mark.parametrize(("provider", "url"), TINY, indirect=["url"])
async def test_the_window_is_asked_for_a_schema_holds_and_an_overflow_is_an_error(connect, provider):
    model = await connect(provider, "tiny")
    assert model.info.context_window == 8192
    assert "described in the prompt" in connect.shown[0].text
    schema = {"type": "object", "properties": {"zq": {"enum": ["x1", "x2"]}}, "required": ["zq"]}
    reply = await model.reply(
        Request("", [user("Hello.")], schema=schema, max_output_tokens=40), connect.show
    )
    assert json.loads(reply.message.text)["zq"] in ("x1", "x2")
    with pytest.raises(ModelError) as caught:
        await model.reply(Request("", [user("one two three " * 3000)]), connect.show)
    assert caught.value.kind == "overflow"


@pytest.mark.parametrize(("provider", "url"), TINY, indirect=["url"])
async def test_a_small_model_continues_a_prefilled_reply_up_to_a_stop(connect, provider):
    model = await connect(provider, "tiny", small=True)
    request = Request("", [user("Count to ten.")], max_output_tokens=40, prefill="1, 2, 3,", stop=(", 6",))
    reply = await model.reply(request, connect.show)
    shown = "".join(one.text for one in connect.shown if isinstance(one, TextDelta))
    assert model.info.small and reply.message.text == shown == "1, 2, 3, 4, 5"


@pytest.mark.parametrize("url", ["ollama"], indirect=True)
async def test_ollama_says_how_to_get_a_missing_model(connect):
    with pytest.raises(ModelError, match="ollama pull absent"):
        await (await connect("ollama", "absent")).reply(Request("", [user("Hello.")]), connect.show)


@pytest.mark.parametrize(
    ("provider", "server", "variable", "path"),
    [
        ("anthropic", "tiny_llamacpp", "ANTHROPIC_BASE_URL", ""),
        ("openai", "tiny_llamacpp", "OPENAI_BASE_URL", "/v1"),
        ("ollama", "ollama", "OLLAMA_HOST", ""),
    ],
)
def test_a_whole_run_completes(harness, request, provider, server, variable, path):
    env = {variable: request.getfixturevalue(server) + path, "JUMAR_MAX_OUTPUT_TOKENS": "200"}
    flags = ["--model", f"{provider}/tiny", "--output-format", "json"]
    done = harness.command("-p", "Say hello.", *flags, env=env)
    result = json.loads(done.stdout)
    assert (done.returncode, result["reason"]) == (0, "done"), done.stderr
    assert result["result"].strip() and result["usage"]["output_tokens"] > 0
