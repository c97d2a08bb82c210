"""What a turn has changed, with tests and the runner's set-up told apart from the rest."""

from msgspec.structs import replace

from jumar.core.protocols.snapshots import FileChange, Snapshot, Snapshots
from jumar.core.types.checks import Judgement
from jumar.verify.protection.guard import ProtectionGuard


async def conclude_unchecked(guard: ProtectionGuard) -> tuple[Judgement, list[FileChange]]:
    changes = []
    # A turn that only read need not wait for the first snapshot of a large tree.
    if guard.may_have_changed:
        changes = list_changes(guard.snapshots, await guard.first(), await guard.settle())
    return Judgement("unverified", "No check was given (--check)."), changes


def list_changes(snapshots: Snapshots, start: Snapshot, now: Snapshot, check: str = "") -> list[FileChange]:
    if not (deltas := start.deltas(now)):
        return []
    from jumar.verify.protection.roles import Roles

    roles = Roles(check, snapshots, start, now)
    return [replace(change, role=roles.of(change.path)) for change in snapshots.describe(deltas)]
