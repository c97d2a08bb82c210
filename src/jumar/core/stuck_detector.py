"""Detects an agent that repeats the same tool calls with the same results."""

import re
from collections import deque
from collections.abc import Sequence

import msgspec

from jumar.core.protocols.tool import ToolOutput
from jumar.core.types.messages import ToolCall

WARN_AT = 3
STOP_AT = 5
_MAX_CYCLE_LENGTH = 3
# What varies between otherwise identical runs of a command: timings, and the saved output's file name.
_NOISE = re.compile(r"\d\.\d+ ?m?s\b|duration_ms:? [\d.]+|/\d+-output\.txt")


class StuckDetector:
    """Remembers an agent's latest steps. A step is one reply's tool calls and their results."""

    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=STOP_AT * _MAX_CYCLE_LENGTH)

    def count_repeats(self, calls: Sequence[ToolCall], outputs: Sequence[ToolOutput]) -> int:
        """Add a step, and return how many times in a row it, or a short cycle of steps, has occurred."""
        if any(output.waiting for output in outputs):
            return 0
        requests = [(call.name, {**call.arguments, "description": ""}) for call in calls]
        results = tuple(_NOISE.sub("", output.text) for output in outputs)
        self._steps.appendleft(hash((msgspec.json.encode(requests, order="sorted"), results)))
        return max(self._count_cycles(length) for length in range(1, _MAX_CYCLE_LENGTH + 1))

    def _count_cycles(self, length: int) -> int:
        matching = length
        while matching < len(self._steps) and self._steps[matching] == self._steps[matching - length]:
            matching += 1
        return matching // length
