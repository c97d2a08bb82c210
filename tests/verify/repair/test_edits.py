"""The single edits, and how a candidate is put into a file."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.edits import edits_of
from jumar.verify.repair.edits.scope import Scope, Vocabulary
from jumar.verify.repair.source import SourceFile


def versions(path, code, error=""):
    source = SourceFile.parse(path, code.encode())
    statements = [each for unit in source.units for each in source.statements(unit)]
    types = {"a": ["int"], "b": ["int"], "items": ["list"], "name": ["str", "NoneType"]}
    scopes = (Scope(each, Vocabulary(source), [], types, error, "") for each in statements)
    return {candidate.content.decode() for scope in scopes for _, candidate in edits_of(scope)}


@pytest.mark.parametrize(
    ("slip", "fix", "error"),
    [
        ("return a < b", "return a <= b", ""),
        ("return int(a) + int(b) * 60", "return int(b) + int(a) * 60", ""),
        ("return items[a:b]", "return items[a:b + 1]", ""),
        ("return a + b / 2", "return (a + b) / 2", ""),
        ("return divmod(b, a)", "return divmod(a, b)", ""),
        ("return min(a, a)", "return min(a, b)", ""),
        ("return min(items)", "return max(items)", ""),
        ("return name.lstrip()", "return name.rstrip()", ""),
        ("return name == 'x'", "return name.lower() == 'x'", ""),
        ("return sorted(items)", "return sorted(items, reverse=True)", ""),
        ("return 1 if a else 2", "return 1 if a is not None else 2", ""),
        ("if name.isdigit(): pass", "if name is not None and name.isdigit(): pass", ""),
        ("return re.match(r'\\d+', name)", "return re.match(r'\\d+$', name)", ""),
        ("return '_'.join(items)", "return '-'.join(items)", "assert 'a_b' == 'a-b'"),
        ("return a or \\\n        b", "return a and \\\n        b", ""),
        ("name.strip()", "name = name.strip()", ""),
        (
            "try: g()\n    except KeyError: pass",
            "try: g()\n    except (KeyError, TypeError): pass",
            "TypeError",
        ),
        (
            "for a in items:\n        g(a)\n        return a",
            "for a in items:\n        g(a)\n    return a",
            "",
        ),
        ("g(a)\n    h(b)", "h(b)\n    g(a)", ""),
        ("return 0 <= a and a <= b", "return 0 < a and a < b", ""),
        ("return round(a) * b", "return round(a * b)", ""),
        ("return len(items - 1)", "return len(items) - 1", ""),
        ("return ['a' 'b', 'c']", "return ['a', 'b', 'c']", ""),
        ("return g('%m/%d %H:%M')", "return g('%d/%m %H:%M')", ""),
        ("return g('%H:%m')", "return g('%H:%M')", ""),
        ("return open(name, 'wb')", "return open(name, 'ab')", ""),
        ("return groupby(items, len)", "return groupby(sorted(items, key=len), len)", ""),
        ("return [[0] * a] * b", "return [[0] * a for _ in range(b)]", ""),
        ("return (a - b).seconds", "return (a - b).total_seconds()", ""),
        (
            "for a in items:\n        g(a)",
            "for a in items:\n        if a < 0:\n            continue\n        g(a)",
            "",
        ),
    ],
)
def test_each_kind_of_slip_has_its_edit(slip, fix, error):
    code = "def f(items, name, b, a):\n    {}\n"
    assert code.format(fix) in versions("a.py", code.format(slip), error)


@pytest.mark.parametrize(
    ("slip", "fix"),
    [
        ("return a || b;", "return a ?? b;"),
        ("const c = g(a);", "const c = await g(a);"),
        ("for (let i = 0; i <= a; i++) g(i);", "for (let i = 0; i < a; i++) g(i);"),
        ("for (const c in a) g(c);", "for (const c of a) g(c);"),
    ],
)
def test_each_kind_of_javascript_slip_has_its_edit(slip, fix):
    code = "async function f(a, b) {{\n  {}\n}}\n"
    assert code.format(fix) in versions("a.js", code.format(slip))


def test_a_shared_default_is_made_anew_after_the_docstring():
    code = 'def f(a, items={}):\n    """Doc."""\n{}    return items\n'
    fixed = code.format("None", "    if items is None:\n        items = []\n")
    assert fixed in versions("a.py", code.format("[]", ""))


def test_the_same_line_inserted_at_two_places_makes_two_candidates():
    source = SourceFile.parse("a.py", b"def f():\n    g()\n    h()\n")
    assert len({Candidate.of_rows(source, range(row, row), ["    i()"]) for row in (1, 2, 2)}) == 2


def test_javascript_units_are_found_inside_a_wrapper():
    code = b"(function () {\nconst STEP = 1;\nconst up = (n) => { return n; };\n"
    code += b"class A { down(n) { return n; } }\n})();"
    assert [unit.name for unit in SourceFile.parse("a.js", code).units] == ["STEP", "up", "A.down"]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    newline=st.sampled_from(["\n", "\r\n"]),
    indent=st.sampled_from(["    ", "  ", "\t"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
    ending=st.sampled_from(["", "\n", "\n\nx = '\x0cé'\n"]),
)
def test_a_candidate_changes_no_other_byte(newline, indent, encoding, ending):
    def saved(value):
        cookie = "# coding: latin-1\n" if encoding == "latin-1" else ""
        text = f"{cookie}class A:\n>@staticmethod\n>def f(a,\n>>>b):  # é\n>>return {value}{ending}"
        return text.replace(">", indent).replace("\n", newline).encode(encoding)

    source = SourceFile.parse("a.py", saved("a"))
    statement = source.statements(source.units[0])[-1]
    assert Candidate.of_rows(source, statement.rows, [f"{indent * 2}return b"]).content == saved("b")
    scope = Scope(statement, Vocabulary(source), [], {}, "", "")
    assert saved("b") in {candidate.content for _, candidate in edits_of(scope)}
