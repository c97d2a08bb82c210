"""General task runners: make and just."""

import re
from collections.abc import Iterator

from jumar.verify.ecosystems.base import Candidate, Ecosystem, Strength
from jumar.verify.ecosystems.project import Project


def _detect(project: Project) -> Iterator[Candidate]:
    if re.search(r"(?m)^test\s*:", project.read("Makefile")):
        yield Candidate("make test", "Makefile", Strength.TASK)


ECOSYSTEM = Ecosystem(name="tasks", detect=_detect)
