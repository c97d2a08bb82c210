"""Runs one command in a sandbox, and collects its output and test results."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from jumar.core.protocols.workspace import Workspace, wait_and_stop
from jumar.core.types.checks import CheckRun
from jumar.util.large_output import MAX_FILE_BYTES, OutputStore
from jumar.util.threads import in_thread
from jumar.verify.execution.environment import instrument, keep_probes
from jumar.verify.execution.results import read_results
from jumar.verify.untrusted_files import change_times

_TIMED_OUT = 124


async def run_tests(
    command: str,
    sandbox: Workspace,
    outputs: OutputStore,
    seconds: float,
    *,
    env: Mapping[str, str],
    files_before: Iterable[str],
    files_after: Callable[[], Awaitable[Iterable[str]]],
) -> tuple[CheckRun, list[str]]:
    """Run a command with probes, and return its results and the sandbox's remarks.

    JUnit reports are looked for among `files_after`, if they are new or changed since `files_before`.
    """
    root, probes = sandbox.root, sandbox.scratch / "probes"
    reports = _xml_times(root, files_before)
    probes.mkdir()
    env = {**instrument(command, root, probes, sandbox.environment), **env}
    run, remarks = await run_without_results(keep_probes(command), sandbox, outputs, seconds, env)
    times = _xml_times(root, await files_after())
    if run.withheld:  # a test's failure message could quote the hidden file
        return run, remarks
    written = [root / path for path, changed in times.items() if reports.get(path) != changed]
    report = await in_thread(lambda: read_results(root, probes, _whole_output(sandbox), written))
    return replace(run, report=report), remarks


async def run_without_results(
    command: str,
    sandbox: Workspace,
    outputs: OutputStore,
    seconds: float,
    env: dict[str, str],
    log: Path | None = None,
) -> tuple[CheckRun, list[str]]:
    """Run a command without reading test results, and return the run and the sandbox's remarks.

    The whole output goes to `log`, by default in the sandbox's scratch directory.
    """
    capture, started = outputs.capture(), time.monotonic()
    with (log or _whole_output(sandbox)).open("wb") as whole:

        def sink(data: bytes) -> None:
            capture.write(data)
            if whole.tell() < MAX_FILE_BYTES:
                with contextlib.suppress(OSError):
                    whole.write(data)

        try:
            ended = await wait_and_stop(await sandbox.shell(command, sink, env=env), seconds)
        finally:
            capture.close()
    elapsed = round(time.monotonic() - started, 3)
    output = capture.take()
    remarks = list(sandbox.take_notices(output, failed=bool(ended and ended.code)))
    output += format_remarks(remarks)
    if ended is None:
        return CheckRun(_TIMED_OUT, output, elapsed, timed_out=True, truncated=capture.truncated), remarks
    run = CheckRun(ended.code, output, elapsed, stages=ended.pipe_status, truncated=capture.truncated)
    return replace(run, withheld=ended.withheld), remarks


def format_remarks(remarks: Iterable[str]) -> str:
    """Return the lines that follow the command's own output in `CheckRun.output`."""
    return "".join(f"\n[{remark}]" for remark in remarks)


def _whole_output(sandbox: Workspace) -> Path:
    return sandbox.scratch / "output"


def _xml_times(root: Path, files: Iterable[str]) -> dict[str, int]:
    """Return the ctimes of XML files, which show a rewritten report even if its bytes are the same."""
    return change_times(root, (path for path in files if path.endswith(".xml")))
