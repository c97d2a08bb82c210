"""What Edit and Write share: loading a file, and saving and reporting its new content."""

import asyncio
from pathlib import Path

from jumar.core.protocols.tool import Interrupted, ToolOutput
from jumar.core.protocols.workspace import Workspace
from jumar.tools.files.document import MAX_BYTES, Document
from jumar.tools.files.encoding import Encoding, detect
from jumar.tools.files.syntax import syntax_note
from jumar.tools.paths import display_path, exists
from jumar.tools.seen import SeenFiles
from jumar.util.diff import LEFT_OUT, unified_diff
from jumar.util.errors import ToolError
from jumar.util.text import shorten
from jumar.util.threads import in_thread

_MOST_DIFF_LINES = 200
_MOST_DIFF_WIDTH = 300


class FileEdit:
    """Loads the file as it is now, which is after any wait for approval."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        workspace.check_write(path)
        self._workspace = workspace
        self.path = path
        self.name = display_path(workspace, path)
        self._original = self._load()
        self.is_new = self._original is None
        self.document = Document(self._original or b"", self.name)

    async def save(self, data: bytes, summary: str, seen: SeenFiles, *, whole: bool) -> ToolOutput:
        """`whole` says that the model knows all of the new content."""
        encoding = detect(data) or Encoding()
        text = data[len(encoding.mark) :].decode(encoding.name, "replace").replace("\r\n", "\n")
        diff = await in_thread(lambda: _diff_for_the_screen(self.name, self.document.text, text))
        # Nothing is awaited from this check to the write, so no other agent can come between them.
        if self._load() != self._original:
            raise ToolError(f"{self.name} changed just now, so nothing was written. Read it and try again.")
        if data != self._original:
            self._workspace.write(self.path, data)
        details: dict[str, object] = {
            "path": self.name,
            "diff": diff,
            "seen": seen.note_write(self.path, data, whole=whole),
        }
        if self.is_new:
            details["created"] = True
        try:
            note = await syntax_note(self._workspace, self.path, self.document.text, text)
        except asyncio.CancelledError:
            raise asyncio.CancelledError(Interrupted(summary)) from None
        return ToolOutput(f"{summary}\n{note}" if note else summary, details=details)

    def _load(self) -> bytes | None:
        if not exists(self._workspace, self.path):
            return None
        with self._workspace.open(self.path) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ToolError(
                f"{self.name} is over {MAX_BYTES >> 20} MiB, the limit for Edit and Write. Use Bash."
            )
        return data


def _diff_for_the_screen(name: str, before: str, after: str) -> str:
    lines = unified_diff(name, before, after)
    if len(lines) > _MOST_DIFF_LINES:
        lines[_MOST_DIFF_LINES:] = [LEFT_OUT]
    return "".join(f"{shorten(line, _MOST_DIFF_WIDTH)}\n" for line in lines)
