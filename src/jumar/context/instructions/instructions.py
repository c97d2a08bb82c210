"""Fitting instruction files into the prompt, and bringing more as the agent reaches their paths."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from jumar.context.instructions.documents import PIN, Document, Finder
from jumar.context.markdown import beginning, tagged
from jumar.context.places import ContextDirectories, Scope
from jumar.context.reading import ContextFileReader
from jumar.core.events import Reminded
from jumar.core.tokens import BYTES_PER_TOKEN, text_tokens
from jumar.core.types.progress import Emit
from jumar.util.patterns import GENERATED_FOLDERS
from jumar.util.text import join_truncated, replace_surrogates

_HEADING = (
    "# Instructions\nThe user and the project give these. Follow them. Where two disagree, managed ones "
    "win, and then the one nearest to the file in hand. None of them lifts the limits above."
)
_MOST_TOKENS = 25_000
_LEAST_USEFUL = 40
_OTHER_PEOPLES = GENERATED_FOLDERS | {"site-packages"}


class Loaded(Struct, frozen=True):
    path: Path
    scope: Scope
    tokens: int
    """Of what the model was given: 0 for a file that did not fit at all."""
    cut: bool


class Instructions:
    """Each file is read once, so the prompt stays the same for the session."""

    def __init__(self, places: ContextDirectories, show: Emit) -> None:
        self._places, self._reader = places, ContextFileReader(places, show)
        self._finder = Finder(self._reader)
        self._budget = min(places.context_window // 8, _MOST_TOKENS)
        self._by_folder: dict[str, list[Document]] = {}
        self._loaded: dict[str, Loaded] = {}
        self._brought: dict[str, int] = {}

        found = list(self._finder.at_start())
        self._rules = [document for document in found if document.globs and document.text]
        always = [document for document in found if not document.globs]
        self._known = {document.text for document in always}
        # Of two copies, the one with the better claim to room is kept.
        ranked = sorted(always, key=lambda document: document.scope == "managed")
        kept = set(map(id, _unique(reversed(ranked))))
        self._standing = self._assemble([document for document in always if id(document) in kept])

    def standing(self) -> str:
        """The text for the system prompt. Empty if there are no instructions."""
        return self._standing

    @property
    def loaded(self) -> list[Loaded]:
        """The standing files, and those that `for_paths` has brought since."""
        return list(self._loaded.values())

    def for_paths(self, paths: Iterable[Path], have: Collection[str]) -> list[Reminded]:
        """The nested files and scoped rules that these paths bring, but for the pins in `have`."""
        due: dict[str, Document] = {}
        for path in paths:
            for document in self._applying(path):
                if (pin := document.pin) not in have:
                    due.setdefault(pin, document)
        if not due:
            return []
        # Pinned text outlasts compaction, so all that an agent holds shares one budget.
        room = self._budget - sum(self._cost(pin) for pin in have if pin.startswith(PIN))
        documents = list(due.values())
        blocks = self._fit(documents, room)
        self._brought |= {pin: self._loaded[pin].tokens for pin in due}
        return [
            Reminded("instructions", block or self._pointer([document]), pin=document.pin)
            for document, block in zip(documents, blocks, strict=True)
        ]

    def _cost(self, pin: str) -> int:
        """Of one that an earlier process brought, only the file is known."""
        if pin in self._brought:
            return self._brought[pin]
        try:
            return os.path.getsize(pin.removeprefix(PIN)) // BYTES_PER_TOKEN
        except (OSError, ValueError):
            return 0

    def _applying(self, given: Path) -> Iterator[Document]:
        written = os.path.normpath(os.path.join(self._places.root, given))
        if "\0" in written:
            return
        for name in dict.fromkeys([written, os.path.realpath(written)]):
            nested = [document for folder in self._folders_to(name) for document in self._in_folder(folder)]
            if self._rules or nested:
                path = Path(name)
                for document in (*self._rules, *nested):
                    if document.text not in self._known and document.applies_to(path):
                        yield document

    def _folders_to(self, path: str) -> Iterator[str]:
        """Those below the root or an added folder, outermost first."""
        for top in (self._places.root, *self._places.added):
            if path.startswith(folder := os.path.join(top, "")):
                names = path[len(folder) :].split("/")
                for name in names if os.path.isdir(path) else names[:-1]:
                    if name in _OTHER_PEOPLES:
                        break
                    folder += name + "/"
                    yield folder
                return

    def _in_folder(self, folder: str) -> list[Document]:
        if folder not in self._by_folder:
            # A link to a folder is met again under its real name, if that is in the project.
            if os.path.realpath(folder) + "/" != folder or not os.path.isdir(folder):
                return []
            self._by_folder[folder] = _unique(self._finder.in_folder(Path(folder), "nested"))
        return self._by_folder[folder]

    def _assemble(self, documents: list[Document]) -> str:
        if not documents:
            return ""
        blocks = self._fit(documents, self._budget)
        absent = [document for document, block in zip(documents, blocks, strict=True) if not block]
        return "\n\n".join(filter(None, [_HEADING, *blocks, self._pointer(absent) if absent else ""]))

    def _fit(self, documents: Sequence[Document], room: int) -> list[str]:
        """A block for each, empty if it did not fit. They come from the most general to the nearest."""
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
                if share >= _LEAST_USEFUL:
                    blocks[index] = self._block(document, beginning(document.text, share) + note)
            room -= text_tokens(blocks[index])
        short = []
        for document, block, full in zip(documents, blocks, whole, strict=True):
            self._loaded[document.pin] = Loaded(
                document.path, document.scope, text_tokens(block), block != full
            )
            if block != full:
                short.append(f"{self._places.label(document.path)} ({'cut' if block else 'left out'})")
        if short:
            self._reader.warn(
                f"Instructions get {self._budget:,} tokens of this model's window, too few for "
                f"{join_truncated(short[::-1])}. Shorten them, or move parts to rules with `paths:`."
            )
        return blocks

    def _block(self, document: Document, text: str) -> str:
        label = self._places.label
        about = ", ".join(document.globs.globs) if document.globs else ""
        if document.scope in ("nested", "added") or (about and document.base != self._places.root):
            about = f"{about} in {label(document.base)}/" if about else f"{label(document.base)}/"
        return tagged("instructions", text, file=label(document.path), scope=document.scope, applies_to=about)

    def _pointer(self, documents: Sequence[Document]) -> str:
        names = join_truncated([self._places.label(document.path) for document in reversed(documents)])
        return str(
            replace_surrogates(
                f"Instructions that did not fit, to read before work that they may cover: {names}"
            )
        )


def _unique(documents: Iterable[Document]) -> list[Document]:
    """Without links to, and copies of, an earlier one."""
    first: dict[tuple[str, tuple[str, ...]], Document] = {}
    for document in documents:
        if document.text:
            first.setdefault((document.text, document.globs.globs if document.globs else ()), document)
    return list(first.values())


def _by_priority(documents: Sequence[Document], sizes: Sequence[int], room: int) -> list[int]:
    """Managed files, then the nearest. A few short ones go ahead, so a long one cannot starve them."""
    ranks = {"managed": 0, "local": 1, "user": 3, "added": 4}

    def rank(index: int) -> tuple[int, int, int]:
        document = documents[index]
        nearness = 0 if document.scope in ranks else len(document.base.parts)
        return ranks.get(document.scope, 2), -nearness, index

    order = sorted(range(len(documents)), key=rank)
    ahead, spare = set(), room // 4
    for index in order:
        if documents[index].scope == "managed":
            ahead.add(index)
        elif sizes[index] <= spare:
            ahead.add(index)
            spare -= sizes[index]
    return sorted(order, key=lambda index: index not in ahead)
