"""Globs against a plain recursive matcher, and ignore files against git."""

import math
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumar.tools.search.globs import compile_globs
from jumar.tools.search.query import FileFilter
from jumar.tools.search.walk import IgnoreRules, rebased, rule_lines, walk
from jumar.util.errors import ToolError
from support.runs import git, needs, write

DIRECTORIES = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
FILES = [directory + name for directory in DIRECTORIES for name in ("ab", "ba", "a.b", "1", "[a]", "#", "a ")]


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map("".join)


def plainly_matches(glob, path, at_start=True):
    rest = glob.lstrip("*")
    stars = len(glob) - len(rest)
    if at_start and stars > 1 and rest.startswith("/"):
        starts = [0, *(index + 1 for index, letter in enumerate(path) if letter == "/")]
        return any(plainly_matches(rest[1:], path[start:]) for start in starts)
    if stars:
        reach = path if stars > 1 else path.partition("/")[0]
        return any(plainly_matches(rest, path[start:], False) for start in range(len(reach) + 1))
    if not glob or not path:
        return glob == path
    same = glob[0] == path[0] or (glob[0] == "?" and path[0] != "/")
    return same and plainly_matches(glob[1:], path[1:], glob[0] == "/")


@given(joined(["a", "b", "/", "*", "*", "?", "**/"], 7), st.lists(joined("aab/", 8), min_size=10))
def test_a_glob_matches_what_it_plainly_means(glob, paths):
    assert list(filter(compile_globs([glob]).match, paths)) == [p for p in paths if plainly_matches(glob, p)]


@pytest.mark.filterwarnings("error")
@given(joined([*"ab/*?[]!^-\\{},&~|: \n\0é", "**", "[:alpha:]"], 14))
def test_any_text_is_a_glob_or_is_refused_and_is_an_ignore_file(tmp_path_factory, text):
    directory = tmp_path_factory.getbasetemp()
    try:
        assert FileFilter(text, "", (directory,)).wants(directory / "a/b") in (True, False)
    except ToolError as error:
        assert "glob" in str(error)
    lines = rule_lines(text.encode())
    assert IgnoreRules(lines).verdict("a/b", False) == IgnoreRules(rebased(lines, "a")).verdict("b", False)


@pytest.mark.parametrize("part", ["*a", "**/", "**/a*/", "**a"])
def test_many_stars_do_not_make_a_search_endless(part):
    lines = [glob := part * 40 + "b"]
    for path in ("a" * 200, "a/" * 100 + "a"):
        assert not compile_globs([glob]).match(path) and not IgnoreRules(lines).verdict(path, False)
    for _ in range(3):
        lines = rebased(lines, "a")
    assert len(lines) <= 81


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    write(root := tmp_path_factory.mktemp("ignores"), dict.fromkeys(FILES, ""))
    git(root, "init", "-q")
    return root


PIECES = [*"aabb//**?!# .", "**/", "/**", "[ab]", "[!a]", "[0-9]", "[[:digit:]]", "\\[", "\\ ", "[", "\\#"]
RULES = st.lists(st.tuples(st.sampled_from(["", "", "!"]), joined(PIECES, 4)).map("".join), max_size=4)


@needs("git")
@given(RULES, RULES, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_the_files_that_are_ignored_are_gits(repository, outer, inner, ending, mark):
    # Git takes stars for `**` wherever the plain start of a rule ends, which its manual does not allow.
    outer, inner = ([rule for rule in rules if not odd_stars(rule)] for rules in (outer, inner))
    files = {".gitignore": outer, "a/.gitignore": inner}
    write(repository, {name: mark + "".join(rule + ending for rule in files[name]) for name in files})
    listing = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
    theirs = subprocess.check_output(listing, cwd=repository, env={"PATH": os.environ["PATH"]}, text=True)
    ours = [path for path, entry in walk(str(repository), [], math.inf) if entry.is_file()]
    assert sorted(ours) == sorted(theirs.split("\0")[:-1])


def odd_stars(rule):
    start, stars, _ = rule.removeprefix("!").partition("**")
    return bool(stars and start and not start.endswith("/"))
