"""Shares the time of one fix between the search and the model."""

from typing import Literal

FIRST_SEARCH_SECONDS = 25.0
SEARCH_SHARE = 1.0
"""After its first pass, the search gets this much of the time that the model has had."""
_MIN_SEARCH_SECONDS = 5.0

Step = Literal["search", "ask"]


class Schedule:
    """The search goes first, and then earns its time while the model works."""

    def __init__(self, *, test_hangs: bool) -> None:
        # With a test that hangs, most trials wait for a timeout, so the model starts sooner.
        self._search_seconds = FIRST_SEARCH_SECONDS / 2 if test_hangs else FIRST_SEARCH_SECONDS
        self._last_step: Step | None = None

    def next_step(self, *, can_search: bool, can_ask: bool, in_doubt: bool) -> Step | None:
        """Return None if neither can go on. While a doubtful finding waits, the two alternate."""
        if can_ask and in_doubt and self._last_step == "search":
            return "ask"
        if can_search and self._search_seconds >= _MIN_SEARCH_SECONDS:
            return "search"
        return "ask" if can_ask else None

    def search_seconds(self, *, in_doubt: bool) -> float:
        return _MIN_SEARCH_SECONDS if in_doubt else self._search_seconds

    def record(self, step: Step, seconds: float) -> None:
        self._last_step = step
        if step == "search":
            self._search_seconds -= seconds
        else:
            self._search_seconds += SEARCH_SHARE * seconds
