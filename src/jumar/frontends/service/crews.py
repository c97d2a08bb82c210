"""Crews that the operator has registered, run on the service's terms."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from jumar.core.log import Listener
from jumar.crew.crew import Crew, crew_definition
from jumar.crew.inputs import Inputs
from jumar.crew.plan import CrewPlan, Resolve
from jumar.crew.run import CrewRun
from jumar.crew.task import Task
from jumar.frontends.service.config import LIMITS
from jumar.options.config import SessionConfig, is_unset
from jumar.session.report import Report
from jumar.util.errors import UsageError

_ADDED_UP = ("allowed_tools", "disallowed_tools")


def load_crews(specifications: Sequence[str], roots: Sequence[Path]) -> dict[str, Crew]:
    crews = {}
    for text in specifications:
        name, _, path = text.strip().rpartition("=")
        module, _, attribute = path.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), attribute)):
            raise UsageError(f"--crew takes MODULE:OBJECT or NAME=MODULE:OBJECT, not {text!r}.")
        if not isinstance(crew := getattr(_imported(module, roots), attribute, None), Crew):
            raise UsageError(f"--crew {text}: {module} has no Crew named {attribute}.")
        if (name := name or attribute) in crews:
            raise UsageError(f"Two crews are named {name!r}. Name each: --crew NAME={path}")
        crews[name] = crew
    return crews


def _imported(module: str, roots: Sequence[Path]) -> object:
    """A run must not be able to write code that the service runs."""

    def is_writable(place: str | Path) -> bool:
        return any(Path(place).resolve().is_relative_to(root) for root in roots)

    if not is_writable(here := Path.cwd()) and str(here) not in sys.path:
        sys.path.append(str(here))
    spec = find_spec(module.partition(".")[0])
    if spec is None or any(map(is_writable, spec.submodule_search_locations or [spec.origin or "/"])):
        raise UsageError(f"--crew: there is no module {module} outside the roots, where runs cannot edit it.")
    try:
        return import_module(module)
    except Exception as error:
        raise UsageError(f"--crew: {module} cannot be imported: {type(error).__name__}: {error}") from None


def base_options(crew: Crew, served: SessionConfig) -> SessionConfig:
    """The service's win, but rules add up and the lower limit holds."""
    usual, taken = asdict(SessionConfig()), {}
    for name, own in asdict(crew_definition(crew)[1]).items():
        ours = getattr(served, name)
        if is_unset(own, usual[name]) or name in ("environ", "session_id", "trust"):
            continue
        if is_unset(ours, usual[name]):
            taken[name] = own
        elif name in _ADDED_UP:
            taken[name] = [*ours, *own]
        elif name in LIMITS:
            taken[name] = min(ours, own)
    return replace(served, **taken)


@dataclass(frozen=True, kw_only=True)
class _Served(CrewPlan):
    """A crew sets each task's options anew. What the operator and the request have asked for must stay."""

    def options(self, task: Task, base: SessionConfig, inputs: Inputs, resolve: Resolve) -> SessionConfig:
        own = super().options(task, replace(base, team=False, agent=None), inputs, resolve)
        return replace(
            own,
            model=own.model or base.model,
            check=own.check or (base.check if task is self.tasks[-1] else None),
            protect=[*base.protect, *own.protect],
            review=own.review or base.review,
            memory=own.memory and base.memory is not False,
            store="sqlite",
        )


async def run_crew(
    crew: Crew, options: SessionConfig, inputs: Mapping[str, str], stored: str | None, listener: Listener
) -> Report:
    """The report of the last task that ran, with the verdict and the spending of all."""
    lineup, _ = crew_definition(crew)
    fields: dict[str, Any] = vars(lineup) | {"checkpoint": lineup.checkpoint or True}
    run = CrewRun(_Served(**fields), options, listener, verbose=False)
    if stored:
        await run.take_up(stored, fork=False, at=None)
    output = await run.finish(inputs)
    reports = [task.report for task in output.tasks_output]
    judged = next((report for report in reversed(reports) if report.verdict == output.verdict), reports[-1])
    changes = {change.path: change for report in reports for change in report.changes}
    return replace(
        reports[-1],
        judgement=judged.judgement,
        before=judged.before,
        after=judged.after,
        changes=tuple(changes.values()),
        usage=output.usage,
        model_calls=output.model_calls,
        cost=output.cost,
        seconds=sum(report.seconds for report in reports),
    )
