"""Parses the model's Markdown for the page, which builds elements from the tree and never from HTML."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

Tree = list[Any]
"""A list of nodes. A node is a string, or a dict with `tag`, `children` and any attributes."""

_MAX_CHARS = 50_000
_MAX_DEPTH = 40


def with_markdown(event: dict[str, Any]) -> dict[str, Any]:
    """Return an event's data with `markdown`: the trees of its `text` and its `thinking`, if it has any."""
    trees = {name: parse(text) for name, text in _prose(event).items() if text.strip()}
    return event | {"markdown": trees} if trees else event


def parse(text: str) -> Tree | None:
    """Return the text's tree. None means that it is too long or too deeply nested, and is shown as it is."""
    if len(text) > _MAX_CHARS:
        return None
    stack: list[Tree] = [[]]
    for token in _flatten(_parser().parse(text)):
        if token.hidden:  # the paragraph around an item of a tight list
            continue
        if token.nesting < 0:
            stack.pop()
            continue
        if token.type == "text":
            stack[-1].append(token.content)
            continue
        tag = "pre" if token.type in ("fence", "code_block") else token.tag
        children: Tree = [token.content] if token.content else []
        stack[-1].append({**token.attrs, "tag": tag, "children": children})
        if token.nesting > 0:
            stack.append(children)
        if len(stack) > _MAX_DEPTH:
            return None
    return stack[0]


def _prose(event: dict[str, Any]) -> dict[str, str]:
    match event:
        case {"type": "model_replied", "purpose": "work", "message": {"parts": parts}}:
            return {
                kind: "\n\n".join(part.get("text", "") for part in parts if part["type"] == kind)
                for kind in ("text", "thinking")
            }
        case {"type": "reminded", "kind": "plan" | "approach", "text": text}:
            return {"text": text}
        case {"type": "approval_asked", "question": {"kind": "plan" | "review", "subject": text}}:
            return {"text": text}
    return {}


def _flatten(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from token.children or ()
        else:
            yield token


@cache
def _parser() -> MarkdownIt:
    # Raw HTML and link definitions stay text. Parsed, they could hide words from the reviewer.
    return MarkdownIt("js-default", {"html": False}).disable("reference")
