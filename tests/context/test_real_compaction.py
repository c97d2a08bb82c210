"""The real embedded model summarises a scripted piece of work. Run by scripts/test-real-compaction."""

import os
from pathlib import Path

import pytest

from jumar.core.events import ModelReplied, ToolFinished, TurnStarted
from jumar.core.protocols.approval import Answer
from jumar.core.types.messages import ToolResult
from jumar.models.loader import open_model
from jumar.testing import call
from support.compacting import Rig, scripted, text_in
from support.runs import EXAMPLES

pytestmark = pytest.mark.slow

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
GOAL = "Make the bank account's tests pass. Do not change the tests."
WORK = [
    (
        call("Bash", command="python -m pytest -q"),
        "FAILED test_overdraft - DID NOT RAISE ValueError\nFAILED test_transfer - assert 0 == 30\n2 failed",
    ),
    (call("Read", file_path="account.py"), (EXAMPLES / "bank_account/account.py").read_text()),
    (
        [
            "withdraw never looks at the balance, so I add that check.",
            call("Edit", file_path="account.py", new_string="if amount > self.balance: raise ValueError"),
        ],
        "Edited account.py.",
    ),
    (call("Bash", command="python -m pytest -q"), "FAILED test_transfer - assert 0 == 30\n1 failed"),
    (["test_overdraft passes now. Next is transfer.", call("Grep", pattern="transfer")], "account.py:19"),
    (call("Glob", pattern="**/*.py"), "account.py\ntests/test_account.py"),
]


async def test_the_embedded_model_writes_a_summary(tmp_path, pytestconfig):
    rig = Rig(tmp_path, scripted([step for step, _ in WORK], 8_192), TurnStarted(GOAL))
    for _, output in WORK:
        rig.record(ToolFinished(ToolResult((await rig.compactor.ask()).message.calls[0].id, output)))

    async def agree(_):
        return Answer(True)

    kept = pytestconfig.rootpath / ".cache"
    environ = {"HOME": str(tmp_path), "HF_HOME": str(kept / "huggingface")}
    for name, value in os.environ.items():
        if name.startswith(("HF_HOME", "HF_HUB_", "SSL_CERT_")) or name.lower().endswith("_proxy"):
            environ[name] = value
    cache = Path(os.environ.get("JUMAR_TEST_MODELS", kept / "models"))
    rig.model = await open_model(MODEL, environ=environ, cache=cache, emit=rig.log.emit, confirm=agree)
    try:
        event = await rig.compactor.compact()
    finally:
        await rig.model.aclose()
    reply = [one for one in rig.log.events if isinstance(one, ModelReplied)][-1]
    print(f"\n{reply.usage}, {reply.seconds} s, stop: {reply.stop}\n{reply.message.text}")
    assert event and event.step == "summary", rig.notices
    assert any(word in event.summary for word in ("withdraw", "transfer", "account.py"))
    view = text_in(rig.replayed().messages())
    assert GOAL in view and event.summary in view
