"""What counts as changed code, and that markers and breakages leave a valid program."""

import subprocess
import sys

import pytest

from jumar.verify.evidence.breakages import plan_breakages
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.statements import changed_statements, with_markers
from support.runs import needs

PYTHON = '''\ufeff"""A docstring."""
from __future__ import annotations
import contextlib, enum
class Colour(enum.Enum):
    RED = 1
def steps(items):
    for item in *items, 3: yield item
    with contextlib.nullcontext(1) as one, contextlib.nullcontext(): yield one
    while (last := items.pop()) > 1: pass
    if not items: yield last
    elif items: yield "é"
    try: items[5]
    except IndexError: yield (lambda: -1)()
    match items:
        case []: yield Colour.RED.value
print(list(steps([1, 2])))
'''
JAVASCRIPT = """"use strict"
class A { constructor() { this.a = 1 } }
class B extends A { constructor() { super() } }
const twice = (n) => ({ n: n * 2 })
function steps(items) {
  const out = []
  outer: for (let i = 0; i < 3; i++) for (const item of items) if (item > 1) continue outer; else out.push(i)
  switch (out.length) { case 3: out.push("é"); break; default: throw new Error() }
  ;[4].forEach((n) => out.push(twice(n).n))
  try { null.a } catch { out.push(new B().a) }
  return out
}
console.log(steps([1, 2]))
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "source", "program"),
    [("a.py", PYTHON, sys.executable), pytest.param("a.js", JAVASCRIPT, "node", marks=needs("node"))],
    ids=["python", "javascript"],
)
def test_marked_code_does_the_same_on_the_same_lines(tmp_path, name, source, program, newline):
    file = ChangedFile(name, "source", None, source.replace("\n", newline).encode())
    statements = changed_statements(file)
    marked, outputs = with_markers(file, statements), []
    assert marked.count(b"_jumar") == len(statements) > 14
    assert marked.count(b"\n") == file.new.count(b"\n")
    for content in (file.new, marked):
        (tmp_path / name).write_bytes(content)
        outputs.append(subprocess.check_output([program, name], cwd=tmp_path))
    assert outputs[0] == outputs[1]
    breakages = plan_breakages([file], statements)
    assert len(breakages) > 10 and all(ChangedFile(name, "", None, each.content).tree for each in breakages)


@pytest.mark.parametrize(
    ("name", "old", "new", "is_code"),
    [
        ("a.py", "f(a, 'b')\n", 'f(\n    a,  # why\n    "b",\n)\n', False),
        ("a.py", "def f(a):\n    'Old.'\n", "def f(a: int) -> None:\n    'New.'\n", False),
        ("a.py", "__version__ = '1.0'\n", "__version__ = '1.1'\n", False),
        (
            "a.py",
            "__all__ = [\n    'a',\n]\n",
            "__all__ = [\n    'a',\n    'b',\n]\n__author__ = 'A'\n",
            False,
        ),
        ("a.py", "a = 1\n", "a = 1\r\n", False),
        ("a.ts", "let a = 1\n", "interface B { b: 1 }\nlet a: number = 1;\n", False),
        ("a.rs", "a(); \n", "// why\na();\n", False),
        ("a.py", "a = f(),\n", "a = f()\n", True),
        ("a.py", "a = b + c * d\n", "a = (b + c) * d\n", True),
        ("a.py", "a = f\n", "a = f()\n", True),
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n", True),
        ("a.py", "a = 'b\\nc d'\n", "a = 'b\\nc  d'\n", True),
        ("a.py", "version = 1 + a\n", "version = 1 - a\n", True),
        ("a.c", "*a = 1;\n", "*a = 2;\n", True),
    ],
)
def test_what_is_a_change_of_code(name, old, new, is_code):
    assert bool(ChangedFile(name, "source", old.encode(), new.encode()).hunks) is is_code
