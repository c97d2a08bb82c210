"""A changed file with its old and new content, and the hunks in which its code differs."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from jumar.core.protocols.snapshots import FileChange, Snapshot, SnapshotContents
from jumar.util.diff import LineMatcher
from jumar.verify.evidence import syntax

_PUNCTUATION = frozenset([",", ";", "(", ")", ":", "->", "'", '"', "string_start", "string_end"])
_STRUCTURES = syntax.OPERATIONS | syntax.CALLS | {"tuple", "expression_list", "slice", "not_operator"}
_COMMENT_LINE = re.compile(rb"\s*(?://|/\*|\*[ /]|\*$|#(?: |$)|-- |$)")
_VERSION_LINE = re.compile(
    rb"""(?i)[\w\s."']*version(?:_info)?_*["']?\s*(?::\s*\w+\s*)?[:=]\s*"""
    rb"""(?:["']v?\d[\w.+-]*["']|\([\d, ]+\))[,;]?\s*$"""
)
_MAX_LINES = 20_000
_MAX_MOVE_CANDIDATES = 200


class Hunk(NamedTuple):
    """A run of lines that differs between two versions. Lines count from 0."""

    old: range
    new: range


class ChangedFile:
    """One file of a change. A content of None means that the file does not exist on that side."""

    def __init__(self, path: str, role: str, old: bytes | None, new: bytes | None) -> None:
        self.path, self.role, self.old, self.new = path, role, old, new
        self.language = syntax.language_of(path)
        self.base = old
        """What the new content is compared with. It differs from `old` at both ends of a move."""
        self.new_lines = split_lines(new)

    @cached_property
    def old_lines(self) -> list[bytes]:
        return split_lines(self.base)

    @cached_property
    def tree(self) -> Node | None:
        return syntax.parse(self.path, self.new or b"")

    @cached_property
    def old_tree(self) -> Node | None:
        return syntax.parse(self.path, self.base or b"")

    @cached_property
    def hunks(self) -> list[Hunk]:
        """The hunks that change more than comments, types, layout or the version number."""
        old, new = ([line.rstrip() for line in lines] for lines in (self.old_lines, self.new_lines))
        if max(len(old), len(new)) > _MAX_LINES:
            return [Hunk(range(len(old)), range(len(new)))]
        found = [
            Hunk(range(start, end), range(first, last))
            for tag, start, end, first, last in LineMatcher(old, new).get_opcodes()
            if tag != "equal"
        ]
        return [hunk for hunk in found if self._changes_code(hunk)]

    @cached_property
    def changed_rows(self) -> frozenset[int]:
        return frozenset(row for hunk in self.hunks for row in hunk.new)

    def changed_nodes(self) -> list[Node]:
        """The syntax nodes that touch a changed line, in source order."""
        if self.tree is None:
            return []
        nodes = {
            node.id: node for hunk in self.hunks if hunk.new for node in syntax.walk(self.tree, hunk.new)
        }
        return list(nodes.values())

    def without(self, hunk: Hunk) -> bytes:
        """The new content, with one hunk reverted."""
        old = self.old_lines[hunk.old.start : hunk.old.stop]
        return b"".join([*self.new_lines[: hunk.new.start], *old, *self.new_lines[hunk.new.stop :]])

    def _changes_code(self, hunk: Hunk) -> bool:
        old = [self.old_lines[row] for row in hunk.old]
        new = [self.new_lines[row] for row in hunk.new]
        if old and new and all(map(_VERSION_LINE.match, [*old, *new])):
            return False
        if self.tree is None or self.old_tree is None:
            return _words(old) != _words(new)
        if self.language == "python" and old and new and _indent(old[0]) != _indent(new[0]):
            return bool(tokens(self.tree, hunk.new) or tokens(self.old_tree, hunk.old))
        return tokens(self.old_tree, hunk.old) != tokens(self.tree, hunk.new)


def load_files(
    changes: Sequence[FileChange], snapshots: SnapshotContents, start: Snapshot, now: Snapshot
) -> tuple[list[ChangedFile], list[str]]:
    """Return the changed regular files, and the paths of those whose content is not at hand."""
    files, missing = [], []
    for change in changes:
        states = [start.get(change.path), now.get(change.path)]
        old, new = map(snapshots.content, states)
        has_content = (old is None) == (states[0] is None) and (new is None) == (states[1] is None)
        is_regular = all(state is None or state.is_regular for state in states)
        if has_content and is_regular and not change.path.startswith("/"):
            files.append(ChangedFile(change.path, change.role, old, new))
        else:
            missing.append(change.path)
    _follow_moves(files)
    return files, missing


def _follow_moves(files: Sequence[ChangedFile]) -> None:
    """Compare each added file with the deleted one that has most of its lines, if there is one."""
    deleted = [file for file in files if file.new is None][:_MAX_MOVE_CANDIDATES]
    old_lines = {file: set(split_lines(file.old)) for file in deleted}
    for file in files:
        if file.old is not None or not old_lines:
            continue
        lines = set(file.new_lines)
        shared = {other: len(lines & old) for other, old in old_lines.items()}
        origin = max(shared, key=shared.__getitem__)
        if 2 * shared[origin] > max(len(lines), len(old_lines[origin])):
            file.base, origin.base = origin.old, None
            del old_lines[origin]


def split_lines(content: bytes | None) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", content or b"")


def tokens(root: Node, within: range) -> list[bytes]:
    """The tokens on these lines, with their structure in place of the punctuation that formatters change."""
    found = []
    for node in syntax.walk(root, within) if within else ():
        if node.type in _STRUCTURES and node.start_point[0] in within:
            found.append(node.type.encode())
        # The text of a string with escapes is not all in its children.
        if (node.child_count == 0 or node.type == "string_content") and node.type not in _PUNCTUATION:
            lines = (node.text or b"").splitlines()
            found += [line for row, line in enumerate(lines, node.start_point[0]) if row in within]
    return found


def _words(lines: Sequence[bytes]) -> list[bytes]:
    return [word for line in lines if not _COMMENT_LINE.match(line) for word in line.split()]


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())
