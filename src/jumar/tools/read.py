"""Read: a file's lines, numbered, or an image."""

from typing import Annotated

from msgspec import Meta, Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool
from jumar.tools.paths import locate_existing
from jumar.tools.seen import SeenFiles
from jumar.util.threads import in_thread

MAX_LINES = 2_000


class ReadArguments(Struct, frozen=True):
    file_path: Annotated[str, Meta(description="Absolute, or relative to the project root")]
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1, description="Number of lines")] = MAX_LINES


class Read(TypedTool[ReadArguments]):
    name = "Read"
    description = (
        "Read a text file, or view a PNG, JPEG, GIF or WebP image. Each line comes after its number and a "
        "tab, which are not part of the file. Long files come in pages, with a note on how to continue. "
        "Use offset and limit when you know which part you need, and read several files in one reply."
    )
    arguments = ReadArguments
    traits = ToolTraits(kind="read", subject="file_path", path="file_path", read_only=True)

    def __init__(self, seen: SeenFiles) -> None:
        self._seen = seen

    async def run(self, arguments: ReadArguments, context: ToolContext) -> ToolOutput:
        from jumar.tools.files.reading import Reading

        path = await locate_existing(context.workspace, arguments.file_path)
        reading = Reading(path, arguments, context)
        try:
            output = await in_thread(reading.run)
        finally:
            reading.abandoned.set()
        if reading.content is None:
            return output
        record = self._seen.note_read(path, reading.content, reading.lines_shown, reading.total_lines)
        return ToolOutput(output.text, details={"seen": record})
