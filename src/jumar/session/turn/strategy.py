"""Turn strategies: ways to do a turn's work in place of the agent loop, such as `--attempts`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.workspace_copy import merge_changes
from jumar.core.budget import StopResult
from jumar.core.events import CheckRan, ModelReplied, Notice, Reminded
from jumar.core.protocols.model import Model
from jumar.core.protocols.snapshots import Delta
from jumar.core.types.checks import CheckRun, Judgement
from jumar.core.types.messages import Image, Message
from jumar.session.turn.preparation import DEFAULT_OBJECTIVE

if TYPE_CHECKING:
    from jumar.verify.evaluator import Evaluator


class StrategyResult(Struct, frozen=True):
    """How a strategy's work ended."""

    stop: StopResult
    judgement: Judgement | None = None
    """The verdict if nothing was applied. With None, the turn runs the check in the workspace."""
    structured: Any = None


class TurnContext:
    """A strategy's view of its turn, and the operations that it may use."""

    def __init__(
        self, main: AgentRunner, evaluator: "Evaluator", prompt: str, images: Sequence[Image]
    ) -> None:
        services = main.services
        self._main, self._evaluator = main, evaluator
        self.prompt = prompt
        """As the user gave it: empty for `jumar fix` with no objective."""
        self.images = images
        self.config = services.options
        self.check_command = evaluator.check.command
        self.root = main.environment.root
        self.added_dirs = main.environment.config.directories
        self.state_dir = services.storage.state_dir
        self.managed_rules_only = services.settings.managed_rules_only
        self.budget = services.state.budget
        self.can_read = main.environment.workspace.can_read
        self.emit = services.log.emit

    def untrusted_scripts(self) -> list[str]:
        """The hooks and MCP servers whose scripts have changed since the user trusted them."""
        hooks = self._main.hooks
        return [*self._main.services.mcp.untrusted, *(hooks.untrusted() if hooks else ())]

    async def model(self, name: str | None = None) -> Model:
        """The named model, or else the session's."""
        return await self._main.services.models.get(name)

    async def recall_memories(self, task: str) -> list[str]:
        events = self._main.log.events
        count = len(events)
        await self._main.recall_memories(task.strip() or DEFAULT_OBJECTIVE)
        return [event.text for event in events[count:] if isinstance(event, Reminded)]

    def has_warned(self, text: str) -> bool:
        return any(isinstance(event, Notice) and event.text == text for event in self._main.log.events)

    def record_usage(self, agent: str, reply: ModelReplied) -> None:
        """Count another session's model call as this session's, without its text."""
        self._main.log.for_agent(agent).record(replace(reply, message=Message("assistant", ())))

    def tell_model(self, note: Reminded) -> None:
        """Add a note to the conversation, for later turns."""
        self._main.log.record(note)

    def save_output(self, name: str, suffix: str, data: bytes) -> Path:
        path = self._main.services.outputs.new_path(name).with_suffix(suffix)
        path.write_bytes(data)
        return path

    async def apply_changes(
        self, deltas: Sequence[Delta], source: FileTracker, baseline: CheckRun
    ) -> dict[str, str]:
        """Apply a copy's changes as this turn's work, all or none. Returns the paths in the way, and why.

        `baseline` is the check's result in that copy before the changes.
        """
        await self._evaluator.restore_baseline(self._main.log.record(CheckRan("baseline", baseline)), ())
        guard = self._main.services.guard
        await guard.before_call()
        now = await guard.begin_agent_changes()
        refused = merge_changes(deltas, source, guard.workspace, guard.snapshots, now, all_or_nothing=True)
        await guard.after_call()
        return refused


class TurnStrategy(Protocol):
    """Does a turn's work in place of the agent loop. The session must have a check."""

    @property
    def judgement_if_cut_short(self) -> Judgement:
        """The verdict if `run` is interrupted or raises."""
        ...

    async def run(self, turn: TurnContext) -> StrategyResult: ...
