"""The VM's half of a sync. Each call reads a JSON request from its argument and prints a JSON answer."""

import contextlib
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

from .batches import DIRECTORY, GONE, LARGE, SyncChange, pack, unpack
from .tree import SyncTree, entry_of

_HOME = Path(__file__).parents[1]


def main() -> None:
    request = json.loads(sys.argv[1])
    state = _HOME / "trees"
    before: dict[str, SyncTree] = {} if request["first"] else pickle.loads(state.read_bytes())
    trees = {root: before.pop(root, SyncTree(root)) for root in request["roots"]}
    for closed in before:
        shutil.rmtree(closed, ignore_errors=True)
    for root in trees:
        os.makedirs(root, exist_ok=True)
    answer = _receive(trees, request["batches"]) if request["batches"] else _collect(trees)
    state.write_bytes(pickle.dumps(trees))
    print(json.dumps(answer))


def _receive(trees: dict[str, SyncTree], count: int) -> list[str]:
    """Apply the uploaded batches. Returns the paths that could not be written."""
    failed = []
    for file in (_HOME / f"in-{number}" for number in range(count)):
        for change in unpack(file.read_bytes()):
            try:
                _overwrite(trees[change.root], change)
            except OSError:
                failed.append(f"{change.root}/{change.name}")
        file.unlink()
    return failed[:100]


def _overwrite(tree: SyncTree, change: SyncChange) -> None:
    if change.kind == LARGE:  # no copy is better than an old one
        if change.name not in tree.synced:
            return
        change = change._replace(kind=GONE)
    path = Path(tree.root, change.name)
    with contextlib.suppress(OSError):  # a command cannot keep its version by locking the directory
        if not os.access(path.parent, os.R_OK | os.W_OK | os.X_OK):
            path.parent.chmod(path.parent.stat().st_mode | 0o700)
    if change.kind != DIRECTORY and tree.read(change.name, 0).kind == DIRECTORY:
        shutil.rmtree(path)
    if change.kind != GONE or tree.read(change.name, 0).kind != GONE:
        tree.write(change)
    tree.mark_synced(change.name, entry_of(change))


def _collect(trees: dict[str, SyncTree]) -> list[str]:
    """Pack the VM's changes. Returns the names of the batches to download."""
    names: list[str] = []
    for batch in pack(change for tree in trees.values() for change in tree.changes()):
        names.append(f"out-{len(names)}")
        (_HOME / names[-1]).write_bytes(batch)
    return names
