"""`--debug` and `--debug-file`."""

import json
import re
import stat
from pathlib import Path

import pytest

from jumar.core.types.progress import Retrying
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support.model_server import ModelServer
from support.runs import write

KEY, OTHER = "dummy-0123456789-dummy", "kept-in-the-settings"


@pytest.fixture
def sandbox():
    return "none"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Flaky(ScriptedModel):
    async def reply(self, request, emit):
        emit(Retrying(f"The key {KEY} was refused.", 1, 0.5))
        return await super().reply(request, emit)


async def test_the_log_is_private_and_has_events_retries_and_timings_but_no_secrets(harness, project):
    harness.environ["SOME_API_KEY"] = KEY
    write(project, {"a": f"{OTHER}\n{'x' * 1940} {KEY}"})  # the cut falls inside the key
    steps = [[call("Read", file_path="a"), call("Login", password="hunter2")], "Done.\x1b[2J"]
    settings = json.dumps({"env": {"OTHER_TOKEN": OTHER}})
    run = await harness.run(Flaky(steps), f"Use {KEY}.", debug=True, settings=[settings])
    path = Path(re.search("The debug log is (.*)", run.notices)[1])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and path.is_relative_to(harness.environ["JUMAR_HOME"])
    assert not re.search(f"dummy-0|{OTHER}|hunter2|\x1b", path.read_text())
    found = {line["type"]: line for line in lines(path)}
    assert found["debug_log"]["format"] == 1 and found["retrying"]["delay"] == 0.5
    assert found["turn_started"]["prompt"] == "Use [redacted]."
    assert found["turn_started"]["elapsed"] <= found["first_token"]["elapsed"]
    assert "seconds" in found["model_replied"] and found["turn_ended"]["reason"] == "done"


async def test_a_failure_to_start_is_logged_and_a_bad_place_is_refused(harness, tmp_path):
    with pytest.raises(UsageError):
        await harness.run([], debug_file=tmp_path / "log", agent="nobody")
    assert "no agent named" in lines(tmp_path / "log")[-1]["traceback"][-1]
    (tmp_path / "link").symlink_to(tmp_path / "log")
    for name, cause in (("link", "it is a link"), ("no/log", "No such file"), (".", "Is a directory")):
        with pytest.raises(UsageError, match=f"cannot be written: {cause}"):
            await harness.run([], debug_file=tmp_path / name)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
async def test_a_full_disk_costs_only_the_log(harness):
    run = await harness.run(["Done."], debug_file="/dev/full")
    assert run.report.done and "is incomplete: No space left" in run.notices


def test_the_flag_says_where_and_no_tracing_is_imported_unless_configured(harness, tmp_path):
    with ModelServer(["Done."]) as server:
        flags = ["--model", server.model("anthropic"), "--debug-file", str(tmp_path / "log")]
        done = harness.command("-p", "Go.", *flags, env=server.env("anthropic") | {"PYTHONVERBOSE": "1"})
    assert done.returncode == 0 and f"The debug log is {tmp_path / 'log'}" in done.stderr
    assert "import 'jumar.observability.debug_log'" in done.stderr
    assert not re.search(r"import '(opentelemetry|jumar\.observability\.tracing)", done.stderr)
