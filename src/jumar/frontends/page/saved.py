"""A stored session as one HTML file, to be passed on. It holds what the page shows, and no secrets."""

from collections.abc import Mapping
from typing import Any

import msgspec

from jumar.core.events import Configured, Event, Reminded
from jumar.core.log import branch
from jumar.frontends.page.changes import net_deltas
from jumar.frontends.page.document import document
from jumar.observability.redaction import Redaction
from jumar.storage.archive import StoredSession

_MOST_CHARS = 200_000
_ENVELOPE = ("type", "id", "parent", "at", "agent")
_UNSHOWN = {"system", "tools", "options", "details", "head", "results", "summary", "changes", "structured"}


def saved_page(past: StoredSession, environ: Mapping[str, str], *, diffs: bool = True) -> str:
    current = {event.id for event in branch(past.events)}
    files = [
        {"path": change.path, "kind": change.kind, "diff": change.diff if diffs else "(left out)"}
        for change in past.describe(net_deltas(past.events))
    ]
    saved = {
        "run": {"id": past.stored.id, "title": past.stored.title, "workspace": past.stored.workspace},
        "events": [_shown(event, current=event.id in current) for event in past.events],
        "files": files,
    }
    return document(Redaction(environ).data(saved, _MOST_CHARS)).html


def _shown(event: Event, *, current: bool) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(event)
    if not current or (isinstance(event, Reminded) and event.kind not in ("plan", "approach")):
        # What a rewind left behind was still paid for.
        return {name: fields[name] for name in (*_ENVELOPE, "usage", "cost") if name in fields}
    if "question" in fields:
        fields["question"].pop("diff", None)
    for delta in fields.get("deltas", ()):
        for side in ("before", "after"):
            delta.get(side, {}).pop("digest", None)  # a short secret could be guessed from it
    if isinstance(event, Configured):
        return fields | {"options": {"model": event.options.get("model")}}
    return {name: value for name, value in fields.items() if name not in _UNSHOWN}
