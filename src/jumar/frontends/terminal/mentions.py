"""Attaches the files that a prompt mentions with `@`. They are sent beside the prompt, not inside it."""

import os
from pathlib import Path

from jumar.config.state_directory import user_home
from jumar.context.markdown import find_references, resolve_reference, wrap_in_tag
from jumar.core.events import Reminded
from jumar.core.types.messages import Image
from jumar.frontends.terminal.chat_view import ChatView
from jumar.session.controls import SessionControls
from jumar.util.errors import ToolError
from jumar.util.text import join_truncated

_MAX_FILES = 20


async def attach(
    prompt: str, controls: SessionControls, view: ChatView
) -> tuple[list[Reminded], list[Image]]:
    """Read the files that a prompt mentions, and tell the user which were attached."""
    root, home = (await controls.info()).root, user_home(controls.options.variables)
    paths: list[Path] = []
    missing = []
    for word in dict.fromkeys(find_references(prompt)):
        path, exists = resolve_reference(word, root, home)
        if exists and path not in paths:
            paths.append(path)
        # Other @names are people or, in pasted code, decorators.
        elif not exists and "\n" not in prompt and (path.suffix or "/" in word or os.path.isdir(path)):
            missing.append(f"@{word}")
    if missing:
        view.print(f"Not a file, so not attached: {join_truncated(missing)}", "yellow")
    if len(paths) > _MAX_FILES:
        view.print(f"Only the first {_MAX_FILES} of {len(paths)} files are attached.", "yellow")
    notes: list[Reminded] = []
    images: list[Image] = []
    for path in paths[:_MAX_FILES]:
        name = controls.workspace.display_path(path)
        try:
            output = await controls.workspace.read_for_model(path)
        except (ToolError, OSError) as error:
            view.print(f"{name} is not attached: {error}", "yellow")
            continue
        images += output.images
        notes.append(
            Reminded("file", f"The user attached this:\n{wrap_in_tag('file', output.text, path=name)}")
        )
        partial = "seen" in output.details and not output.details["seen"]["whole"]
        view.print(f"Attached the start of {name}" if partial else f"Attached {name}", "dim")
    return notes, images
