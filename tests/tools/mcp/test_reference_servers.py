"""Against the protocol's reference servers. Run by scripts/test-mcp-servers."""

import os

import pytest

from jumar import events
from jumar.testing import call
from support.mcp_client import config

pytestmark = pytest.mark.slow


def reference(name, *arguments):
    script = f"{os.environ['MCP_REFERENCE_MODULES']}/@modelcontextprotocol/server-{name}/dist/index.js"
    return {"command": "node", "args": [script, *arguments]}


async def test_everything(harness):
    harness.environ["OPENAI_API_KEY"] = "dummy-openai"
    steps = [
        call("mcp__all__echo", message="héllo"),
        call("mcp__all__get-sum", a=2, b=3),
        call("mcp__all__get-tiny-image"),
        call("mcp__all__get-env"),
        call("mcp__all__trigger-long-running-operation", duration=4, steps=8),
        call("mcp__all__get-structured-content", location="Chicago"),
        call("mcp__all__get-resource-links", count=2),
        call("ListMcpResourcesTool"),
        call("ReadMcpResourceTool", server="all", uri="demo://resource/dynamic/text/1"),
        "Done.",
    ]
    servers = config(all=reference("everything", "stdio") | {"timeout": 3000})
    run = await harness.run(steps, "/mcp__all__args-prompt Oslo", mcp_config=servers)
    results = [event.result for event in run.of(events.ToolFinished)]
    assert not [result.text for result in results if result.is_error] and "MCP" not in run.notices
    assert "héllo" in results[0].text and "5" in results[1].text and results[2].images
    assert "PATH" in results[3].text and "OPENAI" not in results[3].text
    assert "demo://" in results[6].text and "{resourceId}" in results[7].text
    assert any("weather in Oslo" in event.text for event in run.of(events.Reminded))


async def test_filesystem(harness):
    note = str(harness.project / "note.txt")
    steps = [
        call("mcp__files__write_file", path=note, content="one\n"),
        call("mcp__files__edit_file", path=note, edits=[{"oldText": "one", "newText": "two"}]),
        call("mcp__files__read_text_file", path=note),
        call("mcp__files__read_text_file", path=str(harness.project / "gone.txt")),
        "Done.",
    ]
    run = await harness.run(steps, mcp_config=config(files=reference("filesystem", "${CLAUDE_PROJECT_DIR}")))
    assert run.results[2] == "two\n" and run.of(events.ToolFinished)[3].result.is_error
    assert [change.path for change in run.of(events.TurnEnded)[0].changes] == ["note.txt"]
    assert "MCP" not in run.notices
