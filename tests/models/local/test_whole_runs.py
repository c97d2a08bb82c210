"""The command on the real embedded engine. The 135M model shows that the parts fit, not any skill."""

import json

from jumar.core.events import ModelReplied, RepairTried
from support.runs import read_journal


def test_the_demo_leads_the_real_engine_through_guided_repair(harness, smol, tmp_path):
    flags = ["--model", f"local/{smol[0]}", "--max-turns", "1", "--output-format", "json", "--yes"]
    result = json.loads(harness.command("demo", *flags).stdout)
    journal = read_journal(next(tmp_path.glob("state/sessions/*/journal.jsonl")))
    replies = [event for event in journal if isinstance(event, ModelReplied)]
    assert result["tests"]["before"]["failed"] == 3 and result["reason"] in ("max_turns", "done")
    assert replies[0].purpose == "repair" and replies[0].usage.output > 0
    assert any(isinstance(event, RepairTried) and event.kept for event in journal)
