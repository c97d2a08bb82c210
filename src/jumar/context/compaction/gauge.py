"""How full the window is. Sizes are our own estimates, except where they are called real."""

from collections.abc import Sequence

from msgspec import Struct

from jumar.core.conversation import Conversation
from jumar.core.protocols.model import ModelInfo, Request, ToolSpec
from jumar.core.tokens import preamble_tokens

MOST_SCALE = 4.0  # a token for every byte
_MARGIN = 1.3  # what adapters allow for when they work out how long a reply may be
_LEAST_ROOM = 400


class Gauge(Struct, frozen=True):
    window: int
    reserve: int
    """Real tokens that are kept for the reply."""
    fixed: int
    """The system prompt and the tools."""
    messages: int
    scale: float
    """Real tokens to each estimated one."""
    unexplained: int
    """Real tokens that the server counted beyond that."""
    corrected: bool = False
    """An overflow has just shown the window to be smaller than was assumed."""

    @property
    def used(self) -> int:
        return self.real(self.messages) + self.unexplained

    def real(self, messages: int) -> int:
        return round((self.fixed + messages) * self.scale)

    @property
    def most(self) -> int:
        """The size of messages beyond which no useful reply is possible."""
        return int((self.window - self.reserve // 2) / self.scale) - self.fixed

    @property
    def room(self) -> int:
        """The size of messages at which compaction begins."""
        easy = int((self.window - self.reserve) / max(self.scale, _MARGIN)) - self.fixed
        return max(easy, self.most // 2, _LEAST_ROOM)

    @property
    def full(self) -> bool:
        return self.messages + self.unexplained / self.scale > min(self.room, self.most)


def read_gauge(conversation: Conversation, fixed: int, model: ModelInfo) -> Gauge:
    measured, scale, unexplained = conversation.measurement, 1.0, 0
    if measured.model == model.name:
        # A count below ours is not believed: some servers leave out what they had cached, or cut off.
        estimated = max(1, fixed + measured.estimated)
        scale = min(max(measured.reported / estimated, 1.0), MOST_SCALE)
        unexplained = max(0, measured.reported - round(estimated * scale)) if measured.current else 0
    window = context_window(conversation, model)
    reserve = min(model.max_output_tokens, window // 8)
    return Gauge(window, reserve, fixed, conversation.tokens, scale, unexplained)


def context_window(conversation: Conversation, model: ModelInfo) -> int:
    """The model's window, as overflows have corrected it."""
    return min(model.context_window, conversation.windows.get(model.name, model.context_window))


def fixed_tokens(system: str, tools: Sequence[ToolSpec]) -> int:
    return preamble_tokens(Request(system, (), tools))


def used_tokens(system: str, tools: Sequence[ToolSpec], conversation: Conversation, model: ModelInfo) -> int:
    """The size of the next request. It does not go through the history."""
    return read_gauge(conversation, fixed_tokens(system, tools), model).used
