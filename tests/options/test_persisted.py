"""The names of persisted options are keys in stored journals, and the privileged ones guard imports."""

from jumar.options.config import PERSISTED, PRIVILEGED


def test_the_privileged_options():
    assert set(PRIVILEGED) == {
        *("sandbox", "permission_mode", "allowed_tools", "add_dirs"),
        *("allow_ports", "publish_ports", "setting_sources"),
    }


def test_the_persisted_options():
    """A name may be added here. Removing or renaming one changes how old sessions resume."""
    assert set(PERSISTED) == {
        *PRIVILEGED,
        *("model", "check", "protect", "fix", "disallowed_tools", "check_rounds", "check_timeout"),
        *("max_turns", "max_tokens", "max_seconds", "max_budget_usd", "json_schema"),
        *("fallback_model", "effort", "thinking", "max_thinking_tokens"),
        *("system_prompt", "append_system_prompt"),
        *("memory", "compaction", "plan", "planning_model", "reasoning", "max_reasoning_attempts"),
        *("guided", "review", "team", "tools", "agent", "strict_mcp_config", "callers_check"),
        *("auto_check", "allow_known_failures", "allow_test_changes", "target"),
        *("require", "evidence_seconds"),
    }
