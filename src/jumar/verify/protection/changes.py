"""Lists what a turn has changed, with each file's role: source, test or runner configuration."""

from msgspec.structs import replace

from jumar.core.protocols.snapshots import FileChange, Snapshot, SnapshotContents
from jumar.core.types.checks import Judgement
from jumar.verify.protection.guard import ProtectionGuard


async def conclude_unchecked(guard: ProtectionGuard) -> tuple[Judgement, list[FileChange]]:
    """Return the verdict and the changes of a turn that has no check."""
    changes = []
    # A turn that only read need not wait for the first snapshot of a large tree.
    if guard.may_have_changed:
        start = await guard.turn_start_snapshot()
        changes = list_changes(guard.snapshots, start, await guard.current_snapshot())
    return Judgement("unverified", "No check was given (--check)."), changes


def list_changes(
    snapshots: SnapshotContents, start: Snapshot, now: Snapshot, check: str = ""
) -> list[FileChange]:
    if not (deltas := start.deltas(now)):
        return []
    from jumar.verify.protection.file_roles import FileRoles  # loads every ecosystem, so not at startup

    roles = FileRoles(check, snapshots, start, now)
    return [replace(change, role=roles.role_of(change.path)) for change in snapshots.describe(deltas)]
