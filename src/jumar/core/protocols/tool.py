"""What the gateway needs of a tool, and what a tool is given."""

from typing import Any, Protocol

from msgspec import Struct

from jumar.core.protocols.model import ModelInfo, ToolSpec
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.messages import Image
from jumar.core.types.progress import Emit
from jumar.util.large_output import OutputStore


class ToolContext(Struct, frozen=True):
    workspace: Workspace
    outputs: OutputStore
    model: ModelInfo
    unconfined: bool = False
    """This call was cleared to run outside the sandbox."""
    call_id: str = ""
    show: Emit | None = None


class ToolOutput(Struct, frozen=True):
    text: str
    """For the model."""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    details: dict[str, Any] = {}
    """For the journal and the screen: plain data that the model never sees."""
    waiting: bool = False
    """The call polled something that still runs, so repeating it is no sign of being stuck."""
    gives_up: bool = False
    """The turn ends here as not done, with `text` as the reason."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def read_only(self) -> bool:
        """Read-only calls in one reply run together."""
        ...

    def parse(self, arguments: dict[str, Any]) -> Any:
        """Validate a call's arguments, or raise `ToolError`."""
        ...

    async def run(self, arguments: Any, context: ToolContext) -> ToolOutput:
        """`ToolError` and `OSError` become error results. On cancellation, end what was started."""
        ...


class Resumable:
    """Marks a tool whose effects are all in the journal, so that a call in flight can be entered again."""

    def only_reads(self, arguments: dict[str, Any]) -> bool:
        """Whether this call may run beside others."""
        return False

    def tidy(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with their slips mended, so that rules see what will run."""
        return arguments


class Interrupted(Struct, frozen=True):
    """Put in a `CancelledError`'s arguments by a tool that has partial output worth keeping."""

    partial: str
