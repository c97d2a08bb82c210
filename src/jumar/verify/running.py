"""Running one command in a sandbox, and gathering what it says of its tests."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from jumar.core.protocols.workspace import Workspace, finish
from jumar.core.types.checks import CheckRun
from jumar.util.large_output import MAX_FILE_BYTES, OutputStore
from jumar.util.threads import in_thread
from jumar.verify.file_times import change_times
from jumar.verify.runners.environment import instrument, keep_probes
from jumar.verify.runners.reading import read_results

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
    """Returns the sandbox's remarks too. JUnit reports are looked for among those files."""
    root, probes, reports = sandbox.root, sandbox.scratch / "probes", _xml_times(sandbox.root, files_before)
    probes.mkdir()
    env = {**instrument(command, root, probes, sandbox.environment), **env}
    run, remarks = await run_plainly(keep_probes(command), sandbox, outputs, seconds, env)
    times = _xml_times(root, await files_after())
    written = [root / path for path, changed in times.items() if reports.get(path) != changed]
    report = await in_thread(lambda: read_results(root, probes, _whole_output(sandbox), written))
    return replace(run, report=report), remarks


async def run_plainly(
    command: str, sandbox: Workspace, outputs: OutputStore, seconds: float, env: dict[str, str]
) -> tuple[CheckRun, list[str]]:
    capture, started = outputs.capture(), time.monotonic()
    with _whole_output(sandbox).open("wb") as whole:

        def sink(data: bytes) -> None:
            capture.write(data)
            if whole.tell() < MAX_FILE_BYTES:
                with contextlib.suppress(OSError):
                    whole.write(data)

        try:
            ended = await finish(await sandbox.shell(command, sink, env=env), seconds)
        finally:
            capture.close()
    took, output = round(time.monotonic() - started, 3), capture.take()
    remarks = list(sandbox.remarks(output, failed=bool(ended and ended.code)))
    output = "\n".join([output, *(f"[{remark}]" for remark in remarks)])
    if ended is None:
        return CheckRun(_TIMED_OUT, output, took, timed_out=True), remarks
    return CheckRun(ended.code, output, took, stages=ended.stages), remarks


def _whole_output(sandbox: Workspace) -> Path:
    return sandbox.scratch / "output"


def _xml_times(root: Path, files: Iterable[str]) -> dict[str, int]:
    """Only a report that this run wrote counts, also when it wrote the same bytes again."""
    return change_times(root, (path for path in files if path.endswith(".xml")))
