"""General task runners: make and just. Their files are read, and never run."""

from collections.abc import Iterator, Sequence

from jumar.verify.ecosystems.base import (
    DetectedCheck,
    DetectionStrength,
    Ecosystem,
    Expansion,
    Invocation,
    ReadFile,
)
from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.shell_parser import invocations
from jumar.verify.ecosystems.tasks import just, make, suitability

MAX_RUNS = 20
_TARGETS = ("test", "tests", "check", "unittest", "unit-test", "test-unit", "unit", "runtests", "run-tests")


def _expand(call: Invocation, read: ReadFile, files: Sequence[str]) -> Expansion | None:
    if call.program in ("make", "gmake"):
        return make.expand(call, read, files)
    return just.expand(call, read, files) if call.program == "just" else None


def commands_behind(line: str, project: ProjectView) -> list[Invocation]:
    """Return the commands of a shell line, and those of the tasks that it starts."""
    found = dict.fromkeys(invocations(line))
    waiting, runs = list(found), 0
    while waiting and runs < MAX_RUNS:
        expansion = _expand(waiting.pop(), project.read, project.files)
        if expansion:
            runs += 1
            calls = [call for step in expansion.steps for call in invocations(step.line, step.directory)]
            waiting += [call for call in calls if call not in found]
            found |= dict.fromkeys(calls)
    return list(found)


def _detect(project: ProjectView) -> Iterator[DetectedCheck]:
    for program, names in (("make", make.NAMES), ("just", just.NAMES)):
        name = next((name for name in names if project.exists(name) and name in project.files), None)
        if name is None:
            continue
        for target in _TARGETS:
            command = f"{program} {target}"
            calls = commands_behind(command, project)
            if not suitability.can_be_a_check(calls):
                continue
            if suitability.only_compiles(calls):
                if not any(f" -o {target} " in f"{' '.join(call.words)} " for call in calls):
                    continue
                command += f" && ./{target}"
            elif program == "make" and make.may_be_skipped(name, target, project.read, project.files):
                command = f"make -B {target}"
            # One that is not ready is the last resort: its baseline then says what is missing.
            strength = (
                DetectionStrength.TASK if suitability.are_ready(calls, project) else DetectionStrength.GUESS
            )
            yield DetectedCheck(command, name, strength)
            break


ECOSYSTEM = Ecosystem(
    name="tasks",
    build_tools=("make", "just"),
    detect=_detect,
    expand=_expand,
    failed_steps=(r"^g?make(?:\[\d+\])?: \*\*\* \[(?:\S+:\d+: )?([^\]]+)\]",),
)
