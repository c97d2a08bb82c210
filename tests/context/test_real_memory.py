"""Memory with real models: the embedded one, and embeddings. Run it with scripts/test-real-memory."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from jumar.context.memory import Memory
from jumar.context.memory.learning_signals import worth_learning
from jumar.core.budget import Budget, MeteredModel
from jumar.core.events import ModelReplied, ToolFinished, TurnStarted
from jumar.core.log import EventLog
from jumar.core.protocols.approval import Answer
from jumar.core.types.messages import Message, ToolCall, ToolResult, Usage
from jumar.models.local import open_local

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


async def agree(question):
    return Answer(True)


def ran(command, output, failed):
    call = ToolCall(command, "Bash", {"command": command})
    replied = ModelReplied(Message("assistant", (call,)), "tool_calls", Usage(), "m", "work", 0)
    return [replied, ToolFinished(ToolResult(call.id, output, failed))]


async def test_the_embedded_model_learns_a_preference(tmp_path, environ, pytestconfig):
    for_the_hub = ("HF_HOME", "HF_HUB_", "SSL_CERT_")
    environ |= {name: value for name, value in os.environ.items() if name.startswith(for_the_hub)}
    cache = Path(os.environ.get("JUMAR_TEST_MODELS") or pytestconfig.rootpath / ".cache/models")
    turn = [
        TurnStarted("Fix the overdraft bug in account.py. Always format the code before finishing."),
        *ran("pytest", "ModuleNotFoundError: No module named 'account'", failed=True),
        *ran("python -m pytest", "5 passed", failed=False),
    ]
    assert worth_learning(turn, routine_tools=())
    log = EventLog(SimpleNamespace(append=lambda event: None))
    memory = Memory(tmp_path / "state", "bank", environ=environ, emit=print)
    model = await open_local(MODEL, cache=cache, emit=lambda _: None, confirm=agree, environ=environ)
    try:
        learned = await memory.learn(MeteredModel(model, Budget(), log), turn, "s1", routine_tools=())
    finally:
        await model.aclose()
    [reply] = (event for event in log.events if isinstance(event, ModelReplied))
    print(f"{reply.usage} in {reply.seconds} s\nReplied: {reply.message.text}\nSaved: {learned}")
    [standing] = memory.recall("Rename a variable", model.info.context_window)
    assert standing.text.split("\n")[1:] == ["- Always format the code before finishing."]


def test_embeddings_find_a_fact_that_shares_no_word_with_the_query(tmp_path):
    memory = Memory(tmp_path, "shop", environ={}, emit=print)
    money = memory.add("Money is stored as integer cents", kind="fact")
    memory.semantic_search.enable(memory.facts())
    photos = memory.add("图片上传单张限制 3MB", kind="fact")
    (tmp_path / "memory/projects/shop/project.vectors-1").write_bytes(b"broken")
    assert memory.search("quel type pour les sommes d'argent")[0] == money
    assert memory.search("how large may an uploaded photo be") == [photos]
    memory.semantic_search.disable()
    assert memory.search("how large may an uploaded photo be") == []
