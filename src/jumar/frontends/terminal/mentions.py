"""`@file` in a prompt. It is read as the Read tool reads, and goes beside the prompt, not into it."""

import os

from jumar.agent.runner import AgentRunner
from jumar.config.home import user_home
from jumar.context.markdown import references, referred_to, tagged
from jumar.core.events import Reminded
from jumar.core.protocols.tool import ToolContext
from jumar.core.types.messages import Image, ToolCall
from jumar.frontends.terminal.view import View
from jumar.tools.files.images import image_kind
from jumar.tools.paths import display_path
from jumar.tools.read import Read, ReadArguments
from jumar.util.errors import ToolError
from jumar.util.text import join_truncated

_MOST_FILES = 20


async def attach(prompt: str, main: AgentRunner, view: View) -> tuple[list[Reminded], list[Image]]:
    parts, workspace = main.parts, main.site.workspace
    home = user_home(parts.options.variables)
    found = {word: referred_to(word, workspace.root, home) for word in references(prompt)}
    paths = list(dict.fromkeys(path for path, is_there in found.values() if is_there))
    # Other @names are people or, in pasted code, decorators.
    missed = [
        f"@{word}"
        for word, (path, is_there) in found.items()
        if not is_there and "\n" not in prompt and (path.suffix or "/" in word or os.path.isdir(path))
    ]
    if missed:
        view.say(f"Not a file, so not attached: {join_truncated(missed)}", "yellow")
    if len(paths) > _MOST_FILES:
        view.say(f"Only the first {_MOST_FILES} of {len(paths)} files are attached.", "yellow")
    context = ToolContext(workspace, parts.outputs, parts.models.main.info)
    notes: list[Reminded] = []
    images: list[Image] = []
    for path in paths[:_MOST_FILES]:
        name = display_path(workspace, path)
        try:
            call = ToolCall("mention", "Read", {"file_path": str(path)})
            if (decision := await main.site.gate(parts.mode).judge(call, None)).outcome == "deny":
                raise ToolError(decision.reason)
            output = await Read(main.seen).run(ReadArguments(str(path)), context)
            if not context.model.vision:
                with workspace.open(workspace.resolve(str(path))) as file:
                    if image_kind(file.read(64)):
                        raise ToolError("This model cannot view images.")
        except (ToolError, OSError) as error:
            view.say(f"{name} is not attached: {error}", "yellow")
            continue
        images += output.images
        notes.append(Reminded("file", f"The user attached this:\n{tagged('file', output.text, path=name)}"))
        in_part = "seen" in output.details and not output.details["seen"]["whole"]
        view.say(f"Attached {'the start of ' * in_part}{name}", "dim")
    return notes, images
