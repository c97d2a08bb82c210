"""Which files to put back, so as to return to a checkpoint and leave alone what others have changed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from jumar.checkpoints.files.reading import identity_of
from jumar.core.events import Event, FilesChanged, Rewound, TreeSeen, TurnResumed, TurnStarted
from jumar.core.journal_queries import own_deltas
from jumar.core.protocols.snapshots import Delta, FileState
from jumar.util.patterns import GENERATED_FOLDERS


class Restoration(Struct, frozen=True):
    deltas: tuple[Delta, ...] = ()
    """From the present to the checkpoint."""
    settled: tuple[Delta, ...] = ()
    """Paths that are back already, as after a restore that was cut short."""
    conflicts: tuple[str, ...] = ()
    """Changed by someone else, and so left alone."""
    lost: tuple[str, ...] = ()
    """Their content, then or now, is not stored."""
    unsure: tuple[str, ...] = ()
    """Among `deltas`: changed while a background job ran, or as the session was killed."""
    left_out: tuple[str, ...] = ()
    """Folders that snapshots do not cover."""


def plan_restoration(
    events: Sequence[Event],
    checkpoint: int,
    look: Callable[[str], FileState | None],
    has: Callable[[FileState], bool],
    only: Collection[str] | None = None,
) -> Restoration:
    """`events` are all, in the order written: files have one history, however it branches."""
    later = events[checkpoint:]
    chains: dict[str, list[Delta]] = {}
    for delta in own_deltas(later):
        if only is None or delta.path in only:
            chains.setdefault(delta.path, []).append(delta)
    deltas, settled, conflicts, lost = [], [], [], []
    for path, chain in sorted(chains.items()):
        wanted, left = chain[0].before, chain[-1].after
        unbroken = all(_same(one.after, following.before) for one, following in pairwise(chain))
        if unbroken and _same(wanted, left):
            continue
        present = look(path)
        back = replace(chain[0], before=left, after=wanted, hidden=any(delta.hidden for delta in chain))
        if _same(present, wanted):
            settled.append(back)
        elif not (_same(present, left) and unbroken):
            conflicts.append(path)
        elif all(state is None or state.is_folder or has(state) for state in (wanted, present)):
            deltas.append(replace(back, before=present))
        else:
            lost.append(back)
    moved = {delta.name: delta for delta in _only_moved(lost)}
    deltas += moved.values()
    not_stored = [delta.path for delta in lost if delta.name not in moved]
    # A folder stays with whatever is left alone in it.
    occupied = _folders_above(path for path in (*conflicts, *not_stored) if look(path))
    deltas = [delta for delta in deltas if delta.after or delta.path not in occupied]
    doubtful = {
        delta.name
        for event in later
        if isinstance(event, FilesChanged) and event.author == "unsure"
        for delta in event.deltas
    }
    return Restoration(
        tuple(deltas),
        tuple(settled),
        tuple(conflicts),
        tuple(not_stored),
        tuple(delta.path for delta in deltas if delta.name in doubtful and not delta.is_of_a_folder),
        tuple(sorted(set(_left_out(events)))),
    )


def changed_in(turn: TurnStarted, events: Sequence[Event]) -> set[str]:
    """On any of its branches, but not in later turns whose files a rewind has left standing."""
    within, paths = {turn.id}, set[str]()
    for event in events[turn.id :]:
        if event.parent in within and not isinstance(event, TurnStarted):
            within.add(event.id)
            if isinstance(event, FilesChanged):
                paths.update(delta.path for delta in own_deltas([event]))
    return paths


def _folders_above(paths: Iterable[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents}


def _only_moved(lost: Sequence[Delta]) -> list[Delta]:
    """A file that is too large to store can still be moved back."""
    going = {identity_of(delta.before) for delta in lost if delta.after is None}
    coming = {identity_of(delta.after) for delta in lost if delta.before is None}
    moved = going & coming - {""}
    return [d for d in lost if None in (d.before, d.after) and identity_of(d.before or d.after) in moved]


def _same(one: FileState | None, other: FileState | None) -> bool:
    """Whether its content could be stored is no part of a file."""
    return one is other or bool(one and other and (one.mode, one.digest) == (other.mode, other.digest))


def _left_out(events: Sequence[Event]) -> Iterator[str]:
    """Caches are not worth a mention."""
    for event in events:
        if isinstance(event, TreeSeen | FilesChanged):
            for folder in event.left_out:
                name = folder.rpartition("/")[2]
                if name == "node_modules" or name not in GENERATED_FOLDERS:
                    yield folder or "."


def undone(events: Sequence[Event]) -> list[Rewound]:
    """The undos and rewinds that `redo` can take back, the latest last. A new turn ends that."""
    stack: list[Rewound] = []
    for event in events:
        if isinstance(event, Rewound):
            stack[:] = stack[:-1] if event.kind == "redo" else [*stack, event]
        elif isinstance(event, TurnStarted | TurnResumed):
            stack.clear()
    return stack
