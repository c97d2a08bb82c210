"""Builds the page's HTML. Its script and styles are inline, and its policy allows nothing else."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any

from msgspec import Struct

_SCRIPTS = ("dom", "run_state", "diff", "rows", "timeline", "tests", "run", "client", "live", "start")
"""The script files. They are joined in this order and share one scope."""
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Cpath d='M3 8l5-5 5 5M3 13l5-5 5 5' fill='none' stroke='%23d9662b' stroke-width='2.4'/%3E%3C/svg%3E"
)


class PageDocument(Struct, frozen=True):
    """The page's HTML and its Content-Security-Policy."""

    html: str
    policy: str


def build_page(saved: dict[str, Any] | None = None) -> PageDocument:
    """Build the page. With a `saved` run, it shows that run and cannot contact any server."""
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
    return PageDocument(html, policy)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
