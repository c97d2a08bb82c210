"""Builds the page's HTML. Its script and styles are inline, and its policy allows nothing else."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import msgspec

from jumar.checkpoints.diff import MAX_TOTAL_CHARS
from jumar.core.events import Configured, Event, Reminded
from jumar.core.log import branch_events
from jumar.frontends.page.changes import as_files, run_changes, turn_changes
from jumar.frontends.page.markdown import with_markdown
from jumar.observability.redaction import Redaction
from jumar.storage.archive import StoredSession

_SCRIPTS = (
    *("dom", "paged", "place", "markdown", "run_state", "diff", "changes", "evidence", "rows", "timeline"),
    *("tests", "question", "run", "client", "live", "new_run", "dashboard", "start"),
)
"""The script files. They are joined in this order and share one scope."""
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Cpath d='M3 8l5-5 5 5M3 13l5-5 5 5' fill='none' stroke='%23d9662b' stroke-width='2.4'/%3E%3C/svg%3E"
)
_MAX_CHARS = 200_000
_ENVELOPE = ("type", "id", "parent", "at", "agent")
_OMITTED = {"system", "tools", "options", "details", "head", "results", "summary", "changes", "structured"}


def build_page(saved: dict[str, Any] | None = None) -> tuple[str, str]:
    """Return the HTML and its Content-Security-Policy. The page of a `saved` run contacts no server."""
    assets = files(__package__) / "assets"
    style = "".join((assets / f"{name}.css").read_text("utf-8") for name in ("frame", "run"))
    script = "".join((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    if saved is None:
        policy, data = f"{policy}; connect-src 'self'", ""
    else:
        saved = saved | {"events": [with_markdown(event) for event in saved["events"]]}
        # With no "<" in it, nothing can end the element or begin a comment.
        text = json.dumps(saved, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c")
        data = f'<script type="application/json" id="saved">{text}</script>\n'
    html = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>jumar</title>
<link rel="icon" href="{_ICON}">
<style>{style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
{data}<script type="module">{script}</script>
</body>
</html>
"""
    return html, policy


def export_page(session: StoredSession, environ: Mapping[str, str], *, diffs: bool = True) -> str:
    """Return a stored session as one shareable file, with only what the page shows and no secrets."""
    current = {event.id for event in branch_events(session.events)}
    files, turn_files = as_files(run_changes(session)), as_files(turn_changes(session))
    if not diffs:
        for file in (*files, *turn_files):
            file["diff"] = "(left out)"
    stored = session.stored
    saved = {
        "run": {"id": stored.id, "title": stored.title, "workspace": stored.workspace},
        "events": [_exported_fields(event, current=event.id in current) for event in session.events],
    }
    changes = {"files": files, "turn_files": None if turn_files == files else turn_files}
    redaction = Redaction(environ)
    return build_page(redaction.data(saved, _MAX_CHARS) | redaction.data(changes, MAX_TOTAL_CHARS))[0]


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


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
