"""Cuts a model's change down to the least that still passes, and gives the author's comments back."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from difflib import SequenceMatcher

from jumar.util.diff import LineMatcher
from jumar.verify.repair.candidate import Candidate

_MAX_TRIALS = 40
_ALIKE = 0.6
# Two spaces tell a comment from Python's `//`. In JavaScript, a `;` or a bracket does too.
_COMMENT = re.compile(rb"""(?:\s+#|(?:\s\s+|(?<=[;{])\s)//)\s[^"'\r\n]*""")
_NAME = re.compile(rb"(?<![\w.\"'])[A-Za-z_]\w*")

_Piece = tuple[Sequence[bytes], Sequence[bytes]]
"""Old lines, and the lines that take their place."""


async def shrink(candidate: Candidate, passes: Callable[[Candidate], Awaitable[bool]]) -> Candidate:
    """Put back each run of old lines that the tests do not need changed, the longest runs first."""
    original, renamed = candidate, _with_the_old_names(candidate)
    if renamed != candidate and await passes(renamed):
        candidate = renamed
    pieces = _pieces(candidate)
    trials = 0
    for size in (4, 3, 2, 1):
        for start in range(len(pieces) - size + 1):
            window = pieces[start : start + size]
            if any(old == new for old, new in window) or trials == _MAX_TRIALS:
                continue
            smaller = [*pieces[:start], *((old, old) for old, _ in window), *pieces[start + size :]]
            if _joined(candidate, smaller).is_empty:
                continue
            is_code = any(_has_code(old, new) for old, new in window)
            trials += is_code
            if not is_code or await passes(_joined(candidate, smaller)):
                pieces = smaller
    least = _joined(candidate, pieces)
    return least if least == original or (not least.is_empty and await passes(least)) else original


def with_the_old_comments(candidate: Candidate) -> Candidate:
    """Put back the author's comments and blank lines, which needs no test run."""
    pieces = [(old, new if _has_code(old, new) else old) for old, new in _pieces(candidate)]
    return _joined(candidate, pieces)


def size_of(candidate: Candidate) -> float:
    """Count the lines of code that change. To correct a line is a little less than to add one beside it."""
    changed = [(old, new) for old, new in _pieces(candidate) if old != new and _has_code(old, new)]
    return max(0.9, sum(0.9 if old and new else 1 for old, new in changed))


def _is_alike(old: bytes, new: bytes) -> bool:
    return (
        old.split()[:1] == new.split()[:1] or SequenceMatcher(None, old.strip(), new.strip()).ratio() > _ALIKE
    )


def _pieces(candidate: Candidate) -> list[_Piece]:
    """Split a change into single lines that are kept, added, removed or replaced."""
    old, new = candidate.source.raw_lines[candidate.rows.start : candidate.rows.stop], candidate.lines
    pieces: list[_Piece] = []
    keys = (
        [_COMMENT.sub(b"", line).rstrip().decode(errors="replace") for line in lines] for lines in (old, new)
    )
    for tag, start, end, first, last in LineMatcher(*keys).get_opcodes():
        if tag == "equal":
            pieces += [([line], [line]) for line in old[start:end]]
        else:
            pieces += _paired(old[start:end], new[first:last])
    return pieces


def _paired(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[_Piece]:
    """Pair each old line with the next new one that is like it. The rest are removed or added."""
    taken = 0
    for line in old:
        later = range(taken, len(new) if _is_code(line) else 0)
        index = next((each for each in later if _is_alike(line, new[each])), None)
        if index is None:
            yield [line], []
            continue
        yield from (([], [added]) for added in new[taken:index])
        yield [line], [_with_comment(new[index], line)]
        taken = index + 1
    yield from (([], [added]) for added in new[taken:])


def _joined(candidate: Candidate, pieces: Sequence[_Piece]) -> Candidate:
    return Candidate.of_lines(candidate.source, candidate.rows, [line for _, new in pieces for line in new])


def _is_code(line: bytes) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith((b"#", b"//"))


def _has_code(old: Sequence[bytes], new: Sequence[bytes]) -> bool:
    return any(map(_is_code, [*old, *new]))


def _with_comment(new: bytes, old: bytes) -> bytes:
    """Return the new line with the old one's comment, in place of any that the model wrote."""
    comment, code = _COMMENT.search(old), new.rstrip(b"\r\n")
    kept = comment[0] if comment and old.rstrip().endswith(comment[0].rstrip()) else b""
    return re.sub(_COMMENT.pattern + rb"\Z", b"", code) + kept + new[len(code) :]


def _with_the_old_names(candidate: Candidate) -> Candidate:
    """Rename the variables that the model brought in to those that it dropped, in order of appearance."""
    old = b"".join(candidate.source.raw_lines[candidate.rows.start : candidate.rows.stop])
    new = b"".join(candidate.lines)
    dropped = [name for name in _assigned(old) if name not in _NAME.findall(new)]
    added = [name for name in _assigned(new) if name not in _NAME.findall(old)]
    names = dict(zip(added, dropped, strict=False))
    lines = [_NAME.sub(lambda match: names.get(match[0], match[0]), line) for line in candidate.lines]
    return Candidate.of_lines(candidate.source, candidate.rows, lines)


def _assigned(code: bytes) -> list[bytes]:
    found = re.findall(
        rb"(?m)^\s*(?:(?:const|let|var) )?(\w+) = |\bfor \(?(?:const |let )?(\w+) (?:in|of) ", code
    )
    return list(dict.fromkeys(assigned or looped for assigned, looped in found))
