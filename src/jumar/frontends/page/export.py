"""Exports a stored session as one shareable HTML file, with only what the page shows and no secrets."""

from collections.abc import Mapping
from typing import Any

import msgspec

from jumar.core.events import Configured, Event, Reminded
from jumar.core.log import branch_events
from jumar.frontends.page.changes import net_deltas
from jumar.frontends.page.document import build_page
from jumar.observability.redaction import Redaction
from jumar.storage.archive import StoredSession

_MAX_CHARS = 200_000
_ENVELOPE = ("type", "id", "parent", "at", "agent")
_OMITTED = {"system", "tools", "options", "details", "head", "results", "summary", "changes", "structured"}


def export_page(session: StoredSession, environ: Mapping[str, str], *, diffs: bool = True) -> str:
    current = {event.id for event in branch_events(session.events)}
    files = [
        {"path": change.path, "kind": change.kind, "diff": change.diff if diffs else "(left out)"}
        for change in session.describe(net_deltas(session.events))
    ]
    stored = session.stored
    saved = {
        "run": {"id": stored.id, "title": stored.title, "workspace": stored.workspace},
        "events": [_exported_fields(event, current=event.id in current) for event in session.events],
        "files": files,
    }
    return build_page(Redaction(environ).data(saved, _MAX_CHARS)).html


def _exported_fields(event: Event, *, current: bool) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(event)
    if not current or (isinstance(event, Reminded) and event.kind not in ("plan", "approach")):
        # Keep only the usage: events that a rewind abandoned were still paid for.
        return {name: fields[name] for name in (*_ENVELOPE, "usage", "cost") if name in fields}
    if "question" in fields:
        fields["question"].pop("diff", None)
    for delta in fields.get("deltas", ()):
        for side in ("before", "after"):
            delta.get(side, {}).pop("digest", None)  # a short secret could be guessed from it
    if isinstance(event, Configured):
        return fields | {"options": {"model": event.options.get("model")}}
    return {name: value for name, value in fields.items() if name not in _OMITTED}
