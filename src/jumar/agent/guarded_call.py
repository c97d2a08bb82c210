"""Says what each tool call can change, so that other changes during it are not taken for the agent's."""

from msgspec import Struct

from jumar.core.protocols.tool import ToolTraits
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.messages import ToolCall
from jumar.tools.files.patch_format import patch_paths
from jumar.tools.paths import locate
from jumar.util.errors import ToolError
from jumar.verify.protection.attribution import ANYTHING, IDLE, JOB, Work, editing
from jumar.verify.protection.guard import ProtectionGuard


class GuardedCall(Struct, frozen=True):
    """The `ChangeGuard` of one call in the user's workspace. With `has_hooks`, one of those runs after it."""

    guard: ProtectionGuard
    call: ToolCall
    traits: ToolTraits
    has_hooks: bool

    async def before_call(self) -> None:
        await self.guard.before_call(self._work(self.guard.workspace))

    async def after_call(self) -> str | None:
        return await self.guard.after_call()

    def _work(self, workspace: Workspace) -> Work:
        if self.has_hooks:
            return ANYTHING
        if self.call.name == "Bash":
            return Work("command", sandbox=workspace)
        if self.traits.never_asks:  # it writes no file itself, and the calls that it makes are guarded
            return JOB if workspace.busy else IDLE
        if self.traits.kind == "edit":
            names = [self.call.arguments[self.traits.path]]
        elif self.traits.kind == "patch":
            names = patch_paths(self.call.arguments)
        else:
            return ANYTHING
        try:
            return editing(*(locate(workspace, name) for name in names))
        except (OSError, ToolError):
            return ANYTHING
