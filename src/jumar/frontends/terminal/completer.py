"""Completion of `/command` and `@file`."""

import asyncio
import heapq
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from pathlib import Path

from prompt_toolkit.buffer import CompletionState
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from jumar.agent.runner import AgentRunner
from jumar.core.protocols.workspace import Workspace
from jumar.frontends.terminal.slash import COMMANDS
from jumar.tools.programs import python_program, run_program
from jumar.tools.search.scope import inherited_rules
from jumar.util.errors import JumarError
from jumar.util.threads import in_thread

_COMMAND = re.compile(r"/[\w.:+-]*")
_MENTION = re.compile(r"(?<!\S)@((?:\\ |\S){0,200})\Z")
_MOST_OFFERED = 30
_LISTING_SECONDS = 3


def completes(document: Document) -> bool:
    before = document.text_before_cursor
    return bool(_COMMAND.fullmatch(before) or _MENTION.search(before[-500:]))


def meant(state: CompletionState | None, root: Path) -> Completion | None:
    """What Enter puts in the draft, in place of sending it: the marked offer, unless it is typed already."""
    if not state or not state.completions:
        return None
    if chosen := state.current_completion:
        return chosen if chosen.text.startswith("@") else None
    first = state.completions[0]
    typed = state.original_document.text_before_cursor[first.start_position :]
    if any(typed.casefold() == one.text.strip().casefold() for one in state.completions):
        return None
    if typed.startswith("@") and os.path.isfile(root / typed[1:]):  # one that git ignores is not offered
        return None
    # Scattered letters may be a person's name.
    return first if typed[1:].casefold() in first.text.casefold() else None


def best_matches(wanted: str, paths: Iterable[str], most: int) -> list[str]:
    """Its letters must come in order. Whole runs beat scattered ones, and the name beats the folders."""
    wanted = wanted.casefold()

    def ranked() -> Iterator[tuple[int, int, int, str]]:
        for age, path in enumerate(paths):
            folded = path.casefold()
            letters, name = iter(folded), folded.rpartition("/")[2]
            if all(letter in letters for letter in wanted):
                rank = [name.startswith(wanted), wanted in name, wanted in folded, True].index(True)
                yield rank, len(path) if wanted else 0, age, path

    return [path for *_, path in heapq.nsmallest(most, ranked())]


class PromptCompleter(Completer):
    def __init__(self, main: Callable[[], AgentRunner | None]) -> None:
        self._main = main
        self._files: asyncio.Future[list[str]] | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if not _COMMAND.fullmatch(typed := document.text_before_cursor):
            return
        offers = {f"/{one.name}": (one.usage, one.about) for one in COMMANDS}
        for skill in main.parts.knowledge.skills.all if (main := self._main()) else ():
            if skill.user_invocable:
                offers.setdefault(
                    f"/{skill.name}", (f"/{skill.name} {skill.argument_hint}", skill.description)
                )
        for prompt in main.parts.mcp.prompts() if main else ():
            takes = [name if name in prompt.required else f"[{name}]" for name in prompt.arguments]
            offers[f"/{prompt.name}"] = (" ".join([f"/{prompt.name}", *takes]), prompt.description)
        names = [name for name in offers if typed[1:].lower() in name.lower()]
        for name in sorted(
            names, key=lambda name: (name != typed, not name.lower().startswith(typed.lower()))
        ):
            yield Completion(f"{name} ", -len(typed), *offers[name])

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        mention, main = _MENTION.search(document.text_before_cursor[-500:]), self._main()
        if not mention or not main:
            self._files = None  # so each mention sees the files as they are
            return
        workspace = main.site.workspace
        self._files = self._files or asyncio.ensure_future(_list_files(workspace))
        files, wanted = await asyncio.shield(self._files), mention[1].replace("\\ ", " ")
        for path in await in_thread(lambda: best_matches(wanted, files, _MOST_OFFERED)):
            if workspace.can_read(workspace.root / path):
                spelled = path.replace(" ", "\\ ")
                yield Completion(f"@{spelled} ", -len(mention[0]), path)


async def _list_files(workspace: Workspace) -> list[str]:
    """Newest first, without what git ignores."""
    root, output = workspace.root, bytearray()
    try:
        rules = inherited_rules(workspace, root)
        job = {"base": str(root), "patterns": ["**/*"], "inherited": rules, "seconds": _LISTING_SECONDS}
        await run_program(workspace, python_program("find_files", job), output.extend, _LISTING_SECONDS + 10)
    except (JumarError, OSError):
        return []
    names = (os.fsdecode(name).removeprefix(f"{root}/") for name in bytes(output).split(b"\0")[:-1])
    return [name for name in names if name.isprintable()]
