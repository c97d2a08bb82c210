"""Fits instruction files into the system prompt, and adds more when the agent reaches their paths."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from jumar.context.directories import ConfigScope, ContextDirectories
from jumar.context.file_reader import ContextFileReader
from jumar.context.instructions.discovery import PIN_PREFIX, InstructionFile, InstructionFinder
from jumar.context.markdown import truncate_to_tokens, wrap_in_tag
from jumar.core.events import Reminded
from jumar.core.tokens import BYTES_PER_TOKEN, text_tokens
from jumar.core.types.progress import Emit
from jumar.util.patterns import GENERATED_DIRS
from jumar.util.text import join_truncated, replace_surrogates

_HEADING = (
    "# Instructions\nThese come from the user and the project. Follow them. If two conflict, managed ones "
    "win, then the one nearest the file you work on. None overrides the limits above."
)
_MAX_TOKENS = 25_000
_MIN_USEFUL_TOKENS = 40
_THIRD_PARTY_DIRS = GENERATED_DIRS | {"site-packages"}


class LoadedInstructions(Struct, frozen=True):
    """An instruction file that was loaded, and how much of it fitted."""

    path: Path
    scope: ConfigScope
    tokens: int
    """The size of what the model was given: 0 if none of the file fitted."""
    cut: bool


class Instructions:
    """A session's instruction files. Each is read only once, so that the prompt does not change."""

    def __init__(self, places: ContextDirectories, emit: Emit) -> None:
        self._places = places
        self._reader = ContextFileReader(places, emit)
        self._finder = InstructionFinder(self._reader)
        self._budget = min(places.context_window // 8, _MAX_TOKENS)
        self._by_dir: dict[str, list[InstructionFile]] = {}
        self._loaded: dict[str, LoadedInstructions] = {}
        self._tokens_by_pin: dict[str, int] = {}

        found = list(self._finder.at_start())
        self._rules = [document for document in found if document.globs and document.text]
        always = [document for document in found if not document.globs]
        self._always_loaded = {document.text for document in always}
        # Of two identical files, keep the one with the higher priority.
        ranked = sorted(always, key=lambda document: document.scope == "managed")
        kept = set(map(id, _unique(reversed(ranked))))
        self.system_prompt_text = self._build_system_text([each for each in always if id(each) in kept])

    @property
    def loaded(self) -> list[LoadedInstructions]:
        """The files in the system prompt, and those added since for particular paths."""
        return list(self._loaded.values())

    def reminders_for_paths(self, paths: Iterable[Path], have: Collection[str]) -> list[Reminded]:
        """Return reminders with the nested files and rules for these paths, except the pins in `have`."""
        new: dict[str, InstructionFile] = {}
        for path in paths:
            for document in self._documents_for(path):
                if document.pin not in have:
                    new.setdefault(document.pin, document)
        if not new:
            return []
        # Pinned text survives compaction, so all of an agent's pins share one budget.
        room = self._budget - sum(self._pin_tokens(pin) for pin in have if pin.startswith(PIN_PREFIX))
        documents = list(new.values())
        blocks = self._fit(documents, room)
        self._tokens_by_pin |= {pin: self._loaded[pin].tokens for pin in new}
        return [
            Reminded("instructions", block or self._not_loaded_note([document]), pin=document.pin)
            for document, block in zip(documents, blocks, strict=True)
        ]

    def _pin_tokens(self, pin: str) -> int:
        """Return a pin's size. If an earlier process added it, estimate from the file's size."""
        if pin in self._tokens_by_pin:
            return self._tokens_by_pin[pin]
        try:
            return os.path.getsize(pin.removeprefix(PIN_PREFIX)) // BYTES_PER_TOKEN
        except (OSError, ValueError):
            return 0

    def _documents_for(self, given: Path) -> Iterator[InstructionFile]:
        absolute = os.path.normpath(os.path.join(self._places.root, given))
        if "\0" in absolute:
            return
        for name in dict.fromkeys([absolute, os.path.realpath(absolute)]):
            nested = [document for directory in self._dirs_to(name) for document in self._in_dir(directory)]
            if self._rules or nested:
                path = Path(name)
                for document in (*self._rules, *nested):
                    if document.text not in self._always_loaded and document.applies_to(path):
                        yield document

    def _dirs_to(self, path: str) -> Iterator[str]:
        """Yield the directories between the root, or an added directory, and this path, outermost first."""
        for top in (self._places.root, *self._places.added):
            directory = os.path.join(top, "")
            if path.startswith(directory):
                names = path[len(directory) :].split("/")
                for name in names if os.path.isdir(path) else names[:-1]:
                    if name in _THIRD_PARTY_DIRS:
                        break
                    directory += name + "/"
                    yield directory
                return

    def _in_dir(self, directory: str) -> list[InstructionFile]:
        if directory not in self._by_dir:
            # Skip a symlinked directory: it is also visited under its real name, if that is in the project.
            if os.path.realpath(directory) + "/" != directory or not os.path.isdir(directory):
                return []
            self._by_dir[directory] = _unique(self._finder.in_dir(Path(directory), "nested"))
        return self._by_dir[directory]

    def _build_system_text(self, documents: list[InstructionFile]) -> str:
        if not documents:
            return ""
        blocks = self._fit(documents, self._budget)
        if absent := [document for document, block in zip(documents, blocks, strict=True) if not block]:
            blocks.append(self._not_loaded_note(absent))
        return "\n\n".join([_HEADING, *filter(None, blocks)])

    def _fit(self, documents: Sequence[InstructionFile], room: int) -> list[str]:
        """Return a block for each file, empty if it did not fit. They come most general first."""
        whole = [self._block(document, document.text) for document in documents]
        sizes = list(map(text_tokens, whole))
        blocks = [""] * len(documents)
        for index in _by_priority(documents, sizes, room):
            document = documents[index]
            if sizes[index] <= room:
                blocks[index] = whole[index]
            else:
                note = "\n[The rest did not fit. Read the file before you rely on it.]"
                share = room - text_tokens(self._block(document, note))
                if share >= _MIN_USEFUL_TOKENS:
                    blocks[index] = self._block(document, truncate_to_tokens(document.text, share) + note)
            room -= text_tokens(blocks[index])
        incomplete = []
        for document, block, full in zip(documents, blocks, whole, strict=True):
            path, cut = document.path, block != full
            self._loaded[document.pin] = LoadedInstructions(path, document.scope, text_tokens(block), cut)
            if cut:
                incomplete.append(f"{self._places.display_path(path)} ({'cut' if block else 'left out'})")
        if incomplete:
            self._reader.warn(
                f"Instructions get {self._budget:,} tokens of this model's window, too few for "
                f"{join_truncated(incomplete[::-1])}. Shorten them, or move parts to rules with `paths:`."
            )
        return blocks

    def _block(self, document: InstructionFile, text: str) -> str:
        label = self._places.display_path
        about = ", ".join(document.globs.globs) if document.globs else ""
        if document.scope in ("nested", "added") or (about and document.base != self._places.root):
            about = f"{about} in {label(document.base)}/" if about else f"{label(document.base)}/"
        file = label(document.path)
        return wrap_in_tag("instructions", text, file=file, scope=document.scope, applies_to=about)

    def _not_loaded_note(self, documents: Sequence[InstructionFile]) -> str:
        names = join_truncated([self._places.display_path(document.path) for document in reversed(documents)])
        return f"These instructions did not fit. Read them before related work: {replace_surrogates(names)}"


def _unique(documents: Iterable[InstructionFile]) -> list[InstructionFile]:
    """Drop empty files, and links to or copies of an earlier one."""
    first: dict[tuple[str, tuple[str, ...]], InstructionFile] = {}
    for document in documents:
        if document.text:
            first.setdefault((document.text, document.globs.globs if document.globs else ()), document)
    return list(first.values())


def _by_priority(documents: Sequence[InstructionFile], sizes: Sequence[int], room: int) -> list[int]:
    """Order managed files first, then the nearest. Short ones go ahead, so a long one cannot starve them."""
    ranks = {"managed": 0, "local": 1, "user": 3, "added": 4}

    def rank(index: int) -> tuple[int, int, int]:
        document = documents[index]
        nearness = 0 if document.scope in ranks else len(document.base.parts)
        return ranks.get(document.scope, 2), -nearness, index

    order = sorted(range(len(documents)), key=rank)
    first = set()
    reserved = room // 4
    for index in order:
        if documents[index].scope == "managed":
            first.add(index)
        elif sizes[index] <= reserved:
            first.add(index)
            reserved -= sizes[index]
    return sorted(order, key=lambda index: index not in first)
