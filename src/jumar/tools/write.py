"""Write: creates a file, or replaces one that the model has read in full."""

from msgspec import Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool
from jumar.tools.files.file_edit import FileEdit, reject_placeholders
from jumar.tools.files.seen import SeenFiles
from jumar.tools.paths import locate
from jumar.util.errors import ToolError
from jumar.util.text import pluralize
from jumar.util.threads import in_thread


class WriteArguments(Struct, frozen=True):
    file_path: str
    content: str


class Write(TypedTool[WriteArguments]):
    """The tool that writes a whole file. It refuses to overwrite what the agent has not seen."""

    name = "Write"
    description = (
        "Create a file, with any missing directories, or replace one. Give the complete content, with no "
        "placeholders. To replace a file you must have read all of it as it is now; for a change to part "
        "of a file, use Edit."
    )
    arguments = WriteArguments
    traits = ToolTraits(kind="edit", subject="file_path", path="file_path")

    def __init__(self, seen: SeenFiles) -> None:
        self._seen = seen

    async def run(self, arguments: WriteArguments, context: ToolContext) -> ToolOutput:
        path = locate(context.workspace, arguments.file_path)
        content = arguments.content
        if arguments.file_path.endswith("/"):
            raise ToolError(f"{arguments.file_path} names a directory. Add the file's name.")
        change = await in_thread(lambda: FileEdit(context.workspace, path))
        if change.document.text:
            self._require_fully_read(change)
            reject_placeholders(content, change.document.text)
        data = await in_thread(lambda: change.document.rewritten(content))
        lines = pluralize(content.count("\n") + (content[-1:] not in ("", "\n")), "line")
        summary = f"{'Created' if change.is_new else 'Replaced'} {change.name} ({lines})."
        return await change.save(data, summary, self._seen, whole=True)

    def _require_fully_read(self, change: FileEdit) -> None:
        match self._seen.state(change.path, change.document.data):
            case "whole":
                return
            case "unread":
                reason = "exists, and you have not read it. Read it first"
            case "changed":
                reason = "has changed since you last saw it. Read it again"
            case "partial":
                line = self._seen.first_unseen_line(change.path)
                reason = f"has lines that you have not seen in full. Read it from offset={line}"
        raise ToolError(f"Nothing was written: {change.name} {reason}, or change part of it with Edit.")
