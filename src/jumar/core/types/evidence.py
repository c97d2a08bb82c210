"""Evidence: how far a passing check proves a change."""

from typing import Literal

from msgspec import Struct

EvidenceLevel = Literal["proven", "covered", "none", "unknown"]
RequiredLevel = Literal["proven", "covered"]


class CodeFinding(Struct, frozen=True):
    """A remark on some lines of a changed file. Lines count from 1, in the file as it is now."""

    path: str
    first_line: int
    last_line: int
    text: str = ""

    @property
    def place(self) -> str:
        end = f"-{self.last_line}" if self.last_line > self.first_line else ""
        return f"{self.path}:{self.first_line}{end}"

    def __str__(self) -> str:
        return f"{self.place} {self.text}".rstrip()


class Evidence(Struct, frozen=True):
    """How far the tests prove a change, and the facts behind that level."""

    level: EvidenceLevel
    reason: str
    fixed: tuple[str, ...] = ()
    """Tests that failed in the baseline and pass now."""
    broken: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    failing_on_old_code: tuple[str, ...] = ()
    """Tests that pass now and fail on the old code, for more than a name that it lacks."""
    statements: int = 0
    """How many changed statements had their coverage measured."""
    statements_run: int = 0
    untested: tuple[CodeFinding, ...] = ()
    """Changed lines that no test runs."""
    breakages: int = 0
    """How many times the change was broken on purpose, in a way that the tests could notice."""
    unnoticed: tuple[CodeFinding, ...] = ()
    """The breakages with which the tests still passed."""
    suspicious: tuple[CodeFinding, ...] = ()
    """Lines that game the tests. Any of them makes the verdict `unverified`."""
    left_out: tuple[str, ...] = ()
    """What was not measured, a sentence each."""
    seconds: float = 0.0

    @property
    def is_weak(self) -> bool:
        """Whether the change was measured, and better tests could prove it."""
        return self.level in ("none", "covered") and bool(self.statements or self.breakages)
