"""Runs tests on other versions of the changed files, in a scratch copy of the project."""

import contextlib
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.core.protocols.workspace import ScratchCopy, wait_and_stop
from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.util.errors import JumarError
from jumar.util.files import open_dir, write_file_at
from jumar.util.large_output import OutputStore
from jumar.util.threads import in_thread
from jumar.verify.ecosystems import plan_rerun
from jumar.verify.ecosystems.base import Rerun
from jumar.verify.evidence import worker
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.execution.environment import instrument, keep_probes
from jumar.verify.execution.results import read_results
from jumar.verify.execution.run import run_without_results
from jumar.verify.untrusted_files import change_times

Versions = Mapping[str, bytes | None]
"""The content that files have for one run, by path. None removes the file."""


class TrialRunner:
    """Runs the check, or some of its tests, in a scratch copy in which some files are replaced.

    The code under test can write to the copy and to the sandbox's scratch directory, so nothing in them is
    opened through a symlink once it has run.
    """

    def __init__(
        self, copy: ScratchCopy, command: str, files: Sequence[ChangedFile], *, keeps_going: bool
    ) -> None:
        self._sandbox, self._private, self._command = copy.workspace, copy.private, command
        self.root, self.directory = copy.workspace.root, copy.directory
        self.full_run: CheckRun | None = None
        """The whole check's result on the new code. Tests can be selected once it is set."""
        self.selects = True
        """Whether to run only the wanted tests. That skips the check's other steps, such as a build."""
        self._new = {file.path: file.new for file in files}
        self._replaced: Versions = {}
        self._mtime = time.time()
        self._probes = self._sandbox.scratch / "probes"
        self._probes.mkdir()
        self.hits, self.go_profile = self._probes / "hits.trace", self._probes / "go.trace"
        self._bytecode = self._sandbox.scratch / "bytecode"
        self._env = instrument(command, self.root, self._probes, self._sandbox.environment) | {
            "PYTHONPYCACHEPREFIX": str(self._bytecode),
            "PYTHONDONTWRITEBYTECODE": "",
            "JUMAR_CHECKED_FOLDER": str(self._private),  # so that all installed bytecode is used
        }
        if keeps_going:
            self._env["JUMAR_KEEP_GOING"] = "1"
        self._worker: worker.WarmWorker | None = worker.WarmWorker(self._sandbox, list(self._new))

    async def add_files(self, files: Mapping[str, bytes]) -> None:
        """Let later runs replace these files too. Their content here is that of the copy."""
        if files.keys() <= self._new.keys():
            return
        self._new |= files
        if self._worker:
            await self._worker.stop()
            self._worker = worker.WarmWorker(self._sandbox, list(self._new))

    async def start_screen(self, tests: Sequence[TestResult], seconds: float) -> worker.WarmWorker | None:
        """Start a runner that collects these tests and then waits, as probes/python/screen.py describes."""
        report = self.full_run and self.full_run.report
        if not (report and self.can_select(tests) and set(report.runner.split("+")) & set(worker.RUNNERS)):
            return None
        plan, screen = self._plan(tests), worker.WarmWorker(self._sandbox, [], "JUMAR_SCREEN")
        self._replace_files({})
        env = {**self._env, **plan.env, "JUMAR_SCREEN_ROOT": str(self.root)}
        await screen.start(keep_probes(plan.command), env, seconds)
        return screen if screen.alive else None

    async def wake(self, screen: worker.WarmWorker, seconds: float) -> None:
        """Have a screen do the jobs in its directory."""
        self._replace_files({})
        if (
            await wait_and_stop(await self._sandbox.shell(screen.request({}), lambda _: None), seconds)
            is None
        ):
            await screen.stop()

    def copy_bytecode(self, cache: Path) -> None:
        """Start with what the check has compiled. Call it before the first run."""
        with contextlib.suppress(OSError):
            shutil.copytree(cache, self._bytecode, symlinks=True)

    def can_select(self, tests: Sequence[TestResult]) -> bool:
        return self._plan(tests) != Rerun(self._command)

    async def run(
        self,
        versions: Versions,
        tests: Sequence[TestResult],
        seconds: float,
        *,
        fails_fast: bool = False,
        traces: bool = False,
        go_packages: Sequence[str] = (),
    ) -> CheckRun:
        """Run these tests, or with none the whole check. `traces` records the markers that they reach."""
        plan = self._plan(tests)
        env = {**plan.env, **self._tracing_variables(go_packages)} if traces else dict(plan.env)
        if fails_fast:
            env["PYTEST_ADDOPTS"] = f"{self._variable('PYTEST_ADDOPTS')} -x --tb=line"
        if await self._has_worker(plan, seconds):
            assert self._worker
            run = await self._execute(self._worker.request(env), {}, versions, seconds)
            if run.timed_out:
                await self._worker.stop()
            # A check may start several runners, and the worker is only the first.
            ran = {test.id for test in run.tests}
            if not traces or run.timed_out or (run.tests and all(test.id in ran for test in tests)):
                return run
            await self._worker.stop()
            self._worker = None
        return await self._execute(plan.command, env, versions, seconds)

    def _plan(self, tests: Sequence[TestResult]) -> Rerun:
        report = self.full_run and self.full_run.report
        plan = plan_rerun(self._command, report, tests, self._sandbox) if report and tests else None
        return plan if plan and self.selects else Rerun(self._command)

    async def _has_worker(self, plan: Rerun, seconds: float) -> bool:
        report = self.full_run and self.full_run.report
        if not (self._worker and self.selects and report and report.runner in worker.RUNNERS):
            return False
        if not self._worker.alive:
            self._replace_files({})  # a linter that the check runs first must see the real change
            env = {**self._env, **plan.env, "JUMAR_SELECTED_TESTS": ""}
            await self._worker.start(keep_probes(plan.command), env, seconds)
        if not self._worker.alive:
            self._worker = None
        return self._worker is not None

    def _tracing_variables(self, go_packages: Sequence[str]) -> dict[str, str]:
        node_option = self._env["JUMAR_NODE_PROBE"].replace("preload.cjs", "line-hits.cjs")
        variables = {
            "JUMAR_LINE_HITS": str(self.hits),
            "JUMAR_NODE_PROBE": f"{self._env['JUMAR_NODE_PROBE']} {node_option}",
            "NODE_OPTIONS": f"{self._env['NODE_OPTIONS']} {node_option}",
        }
        if go_packages:
            flags = f"'-coverprofile={self.go_profile}' -coverpkg={','.join(go_packages)}"
            variables["GOFLAGS"] = f"{self._variable('GOFLAGS')} {flags}"
        return variables

    def _variable(self, name: str) -> str:
        return self._env.get(name) or self._sandbox.environment.get(name, "")

    async def _execute(
        self, command: str, env: Mapping[str, str], versions: Versions, seconds: float
    ) -> CheckRun:
        self._replace_files(versions)
        self._remove_records()
        output, outputs = self._private / "output", OutputStore(self._private)
        variables, started = {**self._env, **env}, time.time_ns()
        run, _ = await run_without_results(
            keep_probes(command), self._sandbox, outputs, seconds, variables, output
        )
        if run.withheld:
            raise JumarError("a hidden file changed while the tests ran.")
        return replace(run, report=await in_thread(lambda: self._read_results(output, started)))

    def _read_results(self, output: Path, started: int) -> TestReport | None:
        if report := read_results(self.root, self._probes, output, ()):
            return report
        walk = os.walk(self.directory)
        found = [
            os.path.join(parent, name) for parent, _, names in walk for name in names if name.endswith(".xml")
        ]
        written = [Path(path) for path, at in change_times(self.directory, found).items() if at >= started]
        return read_results(self.directory, self._probes, output, written)

    def _replace_files(self, versions: Versions) -> None:
        restored = {path: self._new[path] for path in self._replaced}
        # Each version gets a later second, since caches of compiled code compare no more than that.
        self._mtime = max(self._mtime + 1, time.time())
        for path, content in {**restored, **versions}.items():
            _write(self.directory / path, content, self._mtime)
        self._replaced = versions

    def _remove_records(self) -> None:
        with open_dir(str(self._probes)) as directory:
            for name in os.listdir(self._probes):
                if name.endswith((".jsonl", ".running", ".trace")):
                    os.unlink(name, dir_fd=directory)


def _write(path: Path, content: bytes | None, mtime: float) -> None:
    with open_dir(str(path.parent), create=True) as directory:
        mode = 0o644
        with contextlib.suppress(FileNotFoundError):
            mode |= os.stat(path.name, dir_fd=directory, follow_symlinks=False).st_mode & 0o111
            os.unlink(path.name, dir_fd=directory)
        if content is not None:
            write_file_at(directory, path.name, content, lambda file: os.fchmod(file, mode))
            os.utime(path.name, (mtime, mtime), dir_fd=directory, follow_symlinks=False)
