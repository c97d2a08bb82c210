"""What a hook's exit code and output mean, in the shapes that real hooks have."""

import json

import pytest

from jumar.hooks.replies import HookFailed, read_result

DENY = {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "Not that."}}
BLOCK = json.dumps({"decision": "block", "reason": "Not that."})
ALLOW = json.dumps({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": {"command": "x"}}})


@pytest.mark.parametrize(
    ("code", "stdout", "stderr"),
    [
        (0, f"Checking...\n{json.dumps(DENY, indent=2)}\nDone.", ""),
        (0, f"Checking... {BLOCK}", ""),
        (0, f'{{"tool_name": "Bash"}}\n{BLOCK}\n{ALLOW}', ""),
        (0, '{"decision": "block", "reason": "Not that. echo "hi""}', ""),
        (0, "log\n{'decision': 'block', 'reason': 'Not that.'}", ""),
        (0, json.dumps(DENY["hookSpecificOutput"]), ""),
        (0, json.dumps(DENY).replace("deny", "block"), ""),
        (0, BLOCK.replace("block", "deny"), ""),
        (0, f'{{"response": {BLOCK}}}', ""),
        (0, '{"block": true, "message": "Not that."}', ""),
        (0, "", BLOCK),
        (1, BLOCK, ""),
        (2, BLOCK, ""),
    ],
)
def test_a_plain_refusal_blocks_with_its_reason(code, stdout, stderr):
    assert "Not that." in read_result("PreToolUse", code, stdout, stderr).objection


def test_json_that_a_hook_only_repeats_decides_nothing():
    given = json.dumps({"tool_input": {"decision": "deny", "command": BLOCK}})
    for stdout, stderr in ((given, ""), (f"Got {given}", ""), ("", f"Got {given}")):
        assert read_result("PreToolUse", 0, stdout, stderr).outcome == "ok"
    reply = read_result("PreToolUse", 0, f"Running: true # {ALLOW}", "")
    assert (reply.permission, reply.input) == (None, None) and "only its JSON" in reply.message


def test_context_keeps_its_text_around_json():
    manual = f'Hooks may print {BLOCK} or\n{{"continue": false}}\nto stop.'
    reply = read_result("UserPromptSubmit", 0, manual, "")
    assert (reply.outcome, reply.context) == ("ok", manual)
    more = json.dumps({"hookSpecificOutput": {"additionalContext": "On main."}})
    assert read_result("SessionStart", 0, f"It is May.\n{more}", "").context == "It is May.\nOn main."
    assert read_result("UserPromptSubmit", 0, f"Scanning\n{BLOCK}", "").objection == "Not that."


def test_a_misplaced_ask_asks_and_a_malformed_reply_among_text_is_a_failure():
    assert read_result("PreToolUse", 0, '{"permissionDecision": "ask"}', "").permission == "ask"
    with pytest.raises(HookFailed, match="wrong format"):
        read_result("PreToolUse", 0, 'log\n{"decision": "nope"}', "")
