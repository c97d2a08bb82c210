"""The single edits that the search tries: small changes that undo the slips that people make."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.edits.calls import call_edits
from jumar.verify.repair.edits.conditions import condition_edits
from jumar.verify.repair.edits.literals import literal_edits
from jumar.verify.repair.edits.names import name_edits
from jumar.verify.repair.edits.operators import operator_edits
from jumar.verify.repair.edits.scope import Edit, Scope
from jumar.verify.repair.edits.statements import statement_edits
from jumar.verify.repair.edits.traps import trap_edits

_NODE_EDITS = (operator_edits, name_edits, literal_edits, call_edits, condition_edits, trap_edits)
_TYPICAL_NODES = 40
_MAX_NODES = 3_000
_MIN_REPEATED_WEIGHT = 0.3


def edits_of(scope: Scope) -> list[tuple[float, Candidate]]:
    """Return a statement's edits with their weights, the likeliest first."""
    nodes = scope.statement.nodes()[:_MAX_NODES]
    edits = [edit for node in nodes for generate in _NODE_EDITS for edit in generate(node, scope)]
    edits += _repeated(edits, scope)
    # A long table is more likely than a short line to hold the bug, but each of its entries is less so.
    spread = max(1, len(nodes) / _TYPICAL_NODES) ** 0.5
    edits = [edit._replace(weight=edit.weight / spread) for edit in edits]
    edits += statement_edits(scope)
    weights: dict[Candidate, float] = {}
    for edit in edits:
        candidate = Candidate.of_bytes(scope.source, edit.start, edit.end, edit.text)
        if not candidate.is_empty and "\ufffd" not in edit.text:
            weights[candidate] = max(weights.get(candidate, 0), edit.weight * _use_of_names(edit, scope))
    return sorted(((weight, candidate) for candidate, weight in weights.items()), key=lambda pair: -pair[0])


def _repeated(edits: Sequence[Edit], scope: Scope) -> list[Edit]:
    """Make a likely edit at every place where it fits, since a slip is often made twice in one statement."""
    data = scope.source.data
    places: dict[tuple[bytes, str], dict[int, Edit]] = defaultdict(dict)
    for edit in edits:
        if edit.weight >= _MIN_REPEATED_WEIGHT and edit.start < edit.end:
            places[data[edit.start : edit.end], edit.text][edit.start] = edit
    repeated = []
    for (_, text), by_start in places.items():
        alike = sorted(by_start.values())
        if len(alike) > 1:
            gaps = (data[one.end : other.start].decode(errors="replace") for one, other in pairwise(alike))
            joined = text.join(["", *gaps, ""])
            repeated.append(Edit(alike[0].start, alike[-1].end, joined, 0.6 * alike[0].weight))
    return repeated


def _use_of_names(edit: Edit, scope: Scope) -> float:
    """Favour an edit that gives an unused variable a use, and doubt one that takes a variable's last."""
    old = scope.source.data[edit.start : edit.end].decode(errors="replace")
    change = Counter(re.findall(r"[\w$]+", edit.text))
    change.subtract(re.findall(r"[\w$]+", old))
    weight = 1.0
    for name in scope.variables:
        if change[name] > 0 and scope.mentions[name] == 1:
            weight *= 4
        elif change[name] < 0 and scope.mentions[name] + change[name] == 1:
            weight *= 0.3
    return weight
