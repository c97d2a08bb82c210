"""Turning a search's hits into one page of results."""

import os
from collections.abc import Callable
from pathlib import Path

from jumar.core.protocols.workspace import Workspace
from jumar.tools.grep import Mode
from jumar.tools.paths import display_path
from jumar.tools.search.hits import Hit, HitParser
from jumar.tools.search.query import Query


class Listing:
    """An entry is a file, or in content mode a line. `take` says True once the page is full."""

    def __init__(
        self,
        workspace: Workspace,
        query: Query,
        mode: Mode,
        wanted: Callable[[Path], bool],
        *,
        entries: range,
        budget: int,
        numbers: bool,
    ) -> None:
        self._workspace, self._query, self._mode, self._wanted = workspace, query, mode, wanted
        self._entries, self._budget, self._numbers = entries, budget, numbers
        self._parser = HitParser(query.mode, columns=not query.multiline)
        self._path, self._name = b"", ""
        self._previous = Hit(b"")
        self.lines: list[str] = []
        self.count = 0
        """Entries passed or listed."""
        self.more = False
        self.cut = False

    def take(self, data: bytes) -> bool:
        for hit in self._parser.feed(data):
            if hit.path != self._path:
                path = self._workspace.root / os.fsdecode(hit.path)
                allowed = self._wanted(path) and self._workspace.can_read(path)
                self._path, self._name = hit.path, display_path(self._workspace, path) if allowed else ""
            if self._name:
                self._add(hit)
            if self.more:
                break
        return self.more

    def _add(self, hit: Hit) -> None:
        previous, self._previous = self._previous, hit
        same_file = hit.path == previous.path
        if self._mode == "count" and self._query.mode == "content":
            hit.number = previous.number + 1 if same_file else 1
            if same_file:
                self.lines[-1:] = [self._line(hit)] if self.lines else []
                return
        if self.count >= self._entries.start:
            lines = [self._line(hit)]
            apart = not same_file or hit.number != previous.number + 1
            if self.lines and apart and (self._query.before or self._query.after):
                lines.insert(0, "--")
            self._budget -= sum(len(line) + 1 for line in lines)
            if self.count >= self._entries.stop or (self._budget < 0 and self.lines):
                self.more = True
                return
            self.lines += lines
            self.cut |= hit.cut and self._mode == "content"
        self.count += 1

    def _line(self, hit: Hit) -> str:
        if self._mode != "content":
            return f"{self._name}:{hit.number}" if self._mode == "count" else self._name
        if hit.binary:
            return f"{self._name}: matches, but holds binary data; use `grep -a` in Bash to see all of it"
        mark = ":" if hit.is_match else "-"
        return mark.join([self._name, str(hit.number), hit.text] if self._numbers else [self._name, hit.text])
