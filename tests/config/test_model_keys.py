import pytest

from jumar.core.protocols.model import Price
from jumar.core.protocols.model_settings import EndpointSettings, ModelOverride, ModelSettings
from jumar.util.errors import UsageError

CORP = {"baseUrl": "https://me:pw@llm.example/v1", "apiKeyEnv": "CORP", "headers": {"X-A": "hush ${TEAM}"}}


def test_the_keys_for_models(machine):
    model = {"contextWindow": 9000.0, "price": {"input": 1, "output": 2.5}, "nativeTools": False, "colour": 1}
    model["small"] = True
    machine.write(
        "user", {"effortLevel": "high", "alwaysThinkingEnabled": False, "fallbackModel": "haiku, a/b"}
    )
    machine.write("our user", {"providers": {" Corp ": CORP, "//": "a comment"}, "models": {"corp/*": model}})
    assert machine.read().settings().models == ModelSettings(
        effort="high",
        thinking=False,
        fallback=("haiku", "a/b"),
        endpoints={
            "corp": EndpointSettings(base_url=CORP["baseUrl"], api_key_env="CORP", headers=CORP["headers"])
        },
        overrides={
            "corp/*": ModelOverride(
                context_window=9000, price=Price(1, 2.5, 1, 1), native_tools=False, small=True
            )
        },
    )
    (warning,) = machine.warnings
    assert "models.corp/*.colour" in warning


def test_a_projects_providers_prices_and_quota_wait_for_trust(machine):
    held = {"providers": {"corp": CORP}, "models": {"*": {"price": {"input": 0, "output": 0}}}}
    held |= {
        "fallbackModel": ["a/b"],
        "snapshotQuotaMib": 1,
        "sessionStore": "json",
        "claudeMdExcludes": ["*"],
    }
    machine.write("project", held | {"effortLevel": "low", "autoMemoryEnabled": False})
    found = machine.read()
    before = found.settings()
    assert (before.models, before.memory, before.compaction) == (ModelSettings(effort="low"), False, True)
    assert (before.snapshot_quota_mib, before.store, before.instruction_excludes) == (2048, None, ())
    assert len(found.pending) == len(held)
    assert found.pending[0].endswith("corp at llm.example, which is sent CORP, TEAM, with the headers X-A")
    after = machine.trusted()
    assert (after.snapshot_quota_mib, after.store, after.instruction_excludes) == (1, "json", ("*",))
    assert after.models.secret_variables == {"CORP", "TEAM"}
    machine.write("project", held | {"providers": {"corp": CORP | {"headers": {"X-A": "other ${TEAM}"}}}})
    assert not machine.read().trusted


def test_one_files_secrets_do_not_go_to_anothers_address(machine):
    machine.write("our user", {"providers": {"corp": CORP}})
    machine.write("project", {"providers": {"corp": {"baseUrl": "https://other.example"}}})
    assert machine.trusted().models.endpoints == {"corp": EndpointSettings(base_url="https://other.example")}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"effortLevel": "huge"}, '"low" or'),
        ({"fallbackModel": 3}, "fallbackModel must be"),
        ({"providers": []}, "providers must be an object"),
        ({"providers": {"a/b": {}}}, "another name"),
        ({"providers": {"local": {}}}, "another name"),
        ({"providers": {"a": "https://x"}}, "providers.a must be an object"),
        ({"providers": {"a": {"api": "soap"}}}, "providers.a.api must be"),
        ({"providers": {"a": {"apiKeyEnv": "sk-secret"}}}, "not the key"),
        ({"providers": {"a": {"headers": {"b": 1}}}}, "providers.a.headers.b must be a string"),
        ({"models": {"m": {"contextWindow": "8k"}}}, "models.m.contextWindow must be"),
        ({"models": {"m": {"price": {"input": 1}}}}, '"output"'),
        ({"models": {"m": {"price": {"input": -1, "output": 1}}}}, "price.input must be"),
        ({"models": {"m": {"price": {"input": float("nan"), "output": 1}}}}, "price.input must be"),
    ],
)
def test_a_bad_value_is_named(machine, settings, words):
    machine.write("user", settings)
    with pytest.raises(UsageError, match=words) as caught:
        machine.read()
    assert "sk-secret" not in str(caught.value)
