"""Wordings and restrictions of particular services, from their documentation and their users' reports."""

import json

import pytest

from jumar.core.protocols.model_settings import EndpointSettings, ModelOverride, ModelSettings
from jumar.core.types.messages import Usage
from jumar.core.types.progress import Retrying, TextDelta
from jumar.models.catalogue.server_probe import served_models
from jumar.models.endpoint import find_endpoint
from jumar.models.failures import from_event, from_response
from jumar.models.providers import known_providers
from jumar.util.errors import ModelError
from support.model_server import HttpError, ModelServer, Raw, call
from support.model_server_client import chunks, talking
from support.model_server_streams_other_apis import ollama_line
from support.model_server_types import SDKS

pytestmark = SDKS
SMALL = {"*": ModelOverride(small=True)}


def failure(status, error, headers=None):
    return from_response(status, headers or {}, json.dumps({"error": error}).encode())


@pytest.mark.parametrize(
    ("status", "error", "kind", "window"),
    [
        (400, "You have reached your specified workspace API usage limits.", "billing", None),
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
            "billing",
            None,
        ),
        (429, {"code": "project_spend_limit_exceeded"}, "billing", None),
        (429, {"code": "organization_usage_limit_exceeded"}, "billing", None),
        (429, {"code": "credit_balance_exhausted"}, "billing", None),
        (429, "Your prepayment credits are depleted.", "billing", None),
        (429, "Your project has exceeded its monthly spending cap.", "billing", None),
        (429, {"details": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, "rate_limit", None),
        (
            400,
            "max_tokens=8192 cannot be greater than max_model_len=max_total_tokens=4096.",
            "overflow",
            4096,
        ),
        (400, "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", "overflow", 7424),
        (400, "greater than the context length (n_keep: 10247 >= n_ctx: 4096)", "overflow", 4096),
    ],
)
def test_what_waiting_does_not_fix_is_not_retried(status, error, kind, window):
    found = failure(status, error)
    assert (found.kind, found.window, found.retryable) == (kind, window, False)


def test_a_server_may_forbid_a_retry():
    assert failure(500, "No.").retryable and not failure(500, "No.", {"x-should-retry": "false"}).retryable
    assert not from_event({"error": {"code": "data_residency_mismatch"}}).retryable


@pytest.mark.parametrize("raw", ["Bad tool", '{"error": {"message": "Bad tool"}}', {"message": "Bad tool"}])
def test_the_cause_that_openrouter_passes_on_is_shown(raw):
    error = {"message": "Provider returned error", "metadata": {"raw": raw}}
    assert failure(400, error).cause.endswith("Provider returned error: Bad tool")


async def test_a_balance_too_low_for_the_output_limit_names_that_limit():
    async with talking(
        "openai", [HttpError(402, "This requires more credits, or fewer max_tokens.")]
    ) as talk:
        with pytest.raises(ModelError, match="JUMAR_MAX_OUTPUT_TOKENS"):
            await talk.say()


async def test_thinking_is_turned_off_in_the_way_that_the_model_asks_for():
    refusal = HttpError(400, 'To turn thinking off on this model, send "thinking": {"type": "between_tools"}')
    settings = ModelSettings(thinking=False, effort="max")
    async with talking("anthropic", [refusal, "Done."], settings=settings) as talk:
        await talk.say()
    body = talk.server.requests[-1]
    assert (body["thinking"], body["output_config"]) == ({"type": "between_tools"}, {"effort": "high"})
    assert len(talk.warnings()) == 1


async def test_a_reply_that_broke_its_schema_is_discarded():
    def broken(_):
        return Raw(
            talk.server.last_stream.body.replace(
                b'"stop_reason": "tool_use"', b'"stop_reason": "schema_enforcement_failed"'
            )
        )

    async with talking("anthropic", [call("Read"), broken, "Whole."]) as talk:
        await talk.say()
        assert (await talk.say()).message.text == "Whole." and len(talk.saw(Retrying)) == 1


async def test_ollamas_cached_tokens_are_counted_once():
    counts = {"prompt_eval_count": 100, "prompt_eval_cached_count": 70, "eval_count": 5}
    body = ollama_line({"message": {"content": "Hi."}, "done": True, **counts})
    async with talking("ollama", [Raw(body, "application/x-ndjson")]) as talk:
        assert (await talk.say()).usage == Usage(30, 5, 70)


async def test_embedding_models_are_not_offered():
    chat = {"name": "models/m", "supportedGenerationMethods": ["generateContent"], "inputTokenLimit": 9_000}
    pages = {
        "/api/v0/models": {"data": [{"id": "m", "context_length": 9_000}, {"id": "e", "type": "embeddings"}]},
        "/v1beta/models?pageSize=1000": {"models": [chat, {"name": "e", "supportedGenerationMethods": []}]},
    }
    with ModelServer([], pages=pages) as server:
        for name in ("lmstudio", "gemini"):
            provider = known_providers(ModelSettings())[name]
            models = await served_models(find_endpoint(provider, {provider.url_variable: server.url}))
            assert {model: traits.context_window for model, traits in models.items()} == {"m": 9_000}


@pytest.mark.parametrize("written", [" return 1", "def f(): return 1"])
@pytest.mark.parametrize(("wire", "field"), [("ollama", "think"), ("openai", "add_generation_prompt")])
async def test_a_small_model_continues_a_prefilled_reply_which_some_servers_repeat(wire, field, written):
    settings = ModelSettings(overrides=SMALL, endpoints={"openai": EndpointSettings(like="vllm")})
    more = ("chat_template_kwargs", "continue_final_message", "add_generation_prompt")
    step = chunks({"content": written})
    if wire == "ollama":
        step = Raw(ollama_line({"message": {"content": written}, "done": True}), "application/x-ndjson")
    async with talking(wire, [step], settings=settings, extensions=more) as talk:
        reply = await talk.say(tools=[], prefill="def f():", stop=("```",))
    body = talk.server.requests[0]
    assert talk.model.info.small and body[field] is False and body.get("options", body)["stop"] == ["```"]
    assert body["messages"][-1] == {"role": "assistant", "content": "def f():"}
    assert reply.message.text == "".join(delta.text for delta in talk.saw(TextDelta)) == "def f(): return 1"


async def test_a_server_that_cannot_continue_a_reply_has_no_small_models():
    async with talking("anthropic", [], settings=ModelSettings(overrides=SMALL)) as talk:
        assert not talk.model.info.small and "not treated as small" in talk.warnings()[0]
