"""Noticing an agent that goes round in circles."""

import re
from collections import deque
from collections.abc import Sequence

import msgspec

from jumar.core.protocols.tool import ToolOutput
from jumar.core.types.messages import ToolCall

WARN_AT = 3
STOP_AT = 5
_LONGEST_CYCLE = 3
# What differs between two runs of one command that did the same: timings, and our file's number.
_NOISE = re.compile(r"\d\.\d+ ?m?s\b|duration_ms:? [\d.]+|/\d+-output\.txt")


class StuckDetector:
    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=STOP_AT * _LONGEST_CYCLE)

    def repeats(self, calls: Sequence[ToolCall], outputs: Sequence[ToolOutput]) -> int:
        """Note a step. Returns how often the latest step, or short cycle of steps, has now come in a row."""
        if any(output.waiting for output in outputs):
            return 0
        asked = [(call.name, {**call.arguments, "description": ""}) for call in calls]
        got = tuple(_NOISE.sub("", output.text) for output in outputs)
        self._steps.appendleft(hash((msgspec.json.encode(asked, order="sorted"), got)))
        return max(self._rounds(length) for length in range(1, _LONGEST_CYCLE + 1))

    def _rounds(self, length: int) -> int:
        steps, matching = self._steps, length
        while matching < len(steps) and steps[matching] == steps[matching - length]:
            matching += 1
        return matching // length
