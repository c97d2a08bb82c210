"""Edit: replace one piece of a file."""

from typing import Annotated

from msgspec import Meta, Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool
from jumar.tools.paths import locate, locate_existing
from jumar.tools.seen import SeenFiles
from jumar.util.threads import in_thread


class EditArguments(Struct, frozen=True):
    file_path: str
    old_string: str
    new_string: str
    replace_all: Annotated[bool, Meta(description="Replace every occurrence")] = False


class Edit(TypedTool[EditArguments]):
    name = "Edit"
    description = (
        "Replace old_string with new_string in a text file of up to 10 MiB. Copy old_string exactly, without "
        "Read's line numbers, and give just enough for it to occur once. Encoding and line endings are kept. "
        "Edits in one reply apply in order. The result says what happened and warns of a new syntax error, "
        "so there is no need to read the file again."
    )
    arguments = EditArguments
    traits = ToolTraits(kind="edit", subject="file_path", path="file_path")

    def __init__(self, seen: SeenFiles) -> None:
        self._seen = seen

    async def run(self, arguments: EditArguments, context: ToolContext) -> ToolOutput:
        from jumar.tools.files.change import FileEdit
        from jumar.tools.files.editing import edited

        workspace, given = context.workspace, arguments.file_path
        path = await locate_existing(workspace, given) if arguments.old_string else locate(workspace, given)
        change = await in_thread(lambda: FileEdit(workspace, path))
        data, summary = await in_thread(lambda: edited(change, arguments))
        whole = not change.document.text or self._seen.knowledge(path, change.document.data) == "whole"
        return await change.save(data, summary, self._seen, whole=whole)
