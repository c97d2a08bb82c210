"""The work that a scan has left to do."""

from collections import OrderedDict, deque


class ScanQueue:
    """Directories to list and names to visit, each in the order in which they were found."""

    def __init__(self) -> None:
        self.unvisited = 0
        self._source: deque[str] = deque()
        self._ignored: deque[str] = deque()
        self._names: OrderedDict[str, dict[str, bool]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._source or self._ignored or self._names)

    def add_directory(self, directory: str, *, ignored: bool = False) -> None:
        (self._ignored if ignored else self._source).append(directory)

    def next_directory(self) -> str | None:
        """Return a directory to list. Ignored ones wait for all others."""
        queue = self._source or self._ignored
        return queue.popleft() if queue else None

    def add_names(self, directory: str, names: dict[str, bool]) -> None:
        """Add entries to visit. True means that, if it is a directory, it must be listed again."""
        queued = self._names.setdefault(directory, {})
        self.unvisited -= len(queued)
        queued |= names
        self.unvisited += len(queued)

    def next_names(self) -> tuple[str, dict[str, bool]] | None:
        if not self._names:
            return None
        directory, names = self._names.popitem(last=False)
        self.unvisited -= len(names)
        return directory, names
