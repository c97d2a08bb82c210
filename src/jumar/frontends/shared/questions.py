"""What the front ends share in putting a question to a person, and in reading the reply."""

from pathlib import Path

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.messages import ToolCall
from jumar.tools.files.change import FileEdit
from jumar.tools.files.document import Document, normalised
from jumar.tools.files.matching import find_replacements
from jumar.tools.paths import display_path
from jumar.util.diff import unified_diff
from jumar.util.errors import ToolError
from jumar.util.threads import in_thread


def refused(question: Question, words: str = "") -> Answer:
    """A person's no. Reviewed work goes back with their words, or with none is undone."""
    if question.kind == "review":
        return Answer(False, words)
    return Answer(False, f"The user said: {words}" if words else "The user said no.")


async def with_diff(question: Question, main: AgentRunner | None) -> Question:
    """With the change that an Edit or a Write would make: its path alone is too little to judge by."""
    call = question.call
    if question.diff or main is None or call is None or call.name not in ("Edit", "Write"):
        return question
    workspace, path = main.site.workspace, Path(question.subject)
    before, after = await in_thread(lambda: _texts(call, workspace, path))
    name = display_path(workspace, path)
    return replace(question, subject=name, diff="\n".join(unified_diff(name, before, after)))


def _texts(call: ToolCall, workspace: Workspace, path: Path) -> tuple[str, str]:
    old = normalised(str(call.arguments.get("old_string", "")))
    new = normalised(str(call.arguments.get("content" if call.name == "Write" else "new_string", "")))
    try:
        document = FileEdit(workspace, path).document
        if not old:
            return document.text, new
        every = str(call.arguments.get("replace_all")).lower() == "true"
        replacements, _ = find_replacements(document.text, old, new, every=every)
        return document.text, Document(document.replaced(replacements), path.name).text
    except (ToolError, OSError):
        return old and f"{old}\n", f"{new}\n"  # all that can be known: what the call itself says
