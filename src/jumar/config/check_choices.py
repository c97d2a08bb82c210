"""What the user has chosen for a project's check, remembered between sessions."""

import re
from pathlib import Path

from jumar.config.project_records import ProjectRecord

AUTO = "auto"
"""Given in place of a command: forget the remembered one, and find the project's own."""

_PICKS_TESTS = (
    r"::|\s(?:-k|-t|-g|-R|-run|--grep|--match|--testNamePattern|--test-name-pattern|-Dtest|--tests)[\s=]"
    r"|(?:/|\s)(?:test_[\w-]+\.py|[\w-]+_test\.(?:py|go)|[\w.-]+\.(?:test|spec)\.[cm]?[jt]sx?)\b"
    r"|\s-k\S|\s(?:\./)?(?:tests?|__tests__|spec)/(?!run|all\.|index\.|setup)[\w/.-]+\.(?:py|[cm]?[jt]sx?)\b"
)


def selects_single_tests(command: str) -> bool:
    """Whether a command names single tests. Such a command suits one task, not the project."""
    return re.search(_PICKS_TESTS, command) is not None


class CheckChoices:
    """The user's own check for a project, and their answer to the terminal's offer of one."""

    def __init__(self, state: Path, root: Path) -> None:
        self._command = ProjectRecord(state, root, "check")
        self._answer = ProjectRecord(state, root, "auto-check")

    @property
    def command(self) -> str | None:
        return next(iter(self._command.read()), None)

    def save(self, command: str) -> None:
        self._command.update(lambda: [command])

    def forget(self) -> None:
        if self._command.file.exists():
            self._command.update(list)

    @property
    def auto_check(self) -> bool | None:
        """Whether to run the check automatically. None until the user has answered."""
        answer = self._answer.read()
        return answer == ["yes"] if answer else None

    def set_auto_check(self, wanted: bool) -> None:
        self._answer.update(lambda: ["yes" if wanted else "no"])
