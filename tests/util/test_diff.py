import difflib
import random

import pytest

from jumar.checkpoints.workspace_copy import merge_text
from jumar.util.diff import unified_diff


def test_a_diff_is_written_as_difflib_writes_it():
    chance = random.Random(1)
    for _ in range(300):
        old = [f"{number}\n" for number in range(chance.randrange(40))]
        new = [one for line in old for one in chance.choice([[line]] * 9 + [[], ["x\n"], [line, "y\n"]])]
        expected = [line.rstrip("\n") for line in difflib.unified_diff(old, new, "a/f", "b/f")]
        assert unified_diff("f", "".join(old), "".join(new)) == expected


@pytest.mark.parametrize("gap", ["", "\n"])
def test_many_small_changes_are_all_found_without_quadratic_work(monkeypatch, gap):
    read, search = [], difflib.SequenceMatcher.find_longest_match

    def counting(matcher, start, end, *others):
        read.append(end - start)
        return search(matcher, start, end, *others)

    monkeypatch.setattr(difflib.SequenceMatcher, "find_longest_match", counting)
    old, new = ("".join(f"keep {n}\n{gap}{word} {n}\n" for n in range(1600)) for word in ("old", "new"))
    lines = unified_diff("f", old, new)[2:]
    assert [line for line in lines if line[0] == "-"] == [f"-old {n}" for n in range(1600)]
    assert [line for line in lines if line[0] == "+"] == [f"+new {n}" for n in range(1600)]
    assert merge_text(old.encode(), new.encode(), f"top\n{old}".encode()) == f"top\n{new}".encode()
    assert sum(read) < 400_000  # difflib alone reads over 5 million lines
