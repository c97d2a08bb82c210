import os

import pytest

from jumar.tools import glob
from jumar.tools.search.globs import compile_globs
from jumar.util.patterns import expand_braces
from support.file_tools import FileTools, refusal
from support.runs import write


@pytest.fixture
def tools(context):
    return FileTools(context)


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("*.py", ["a.py", ".b.py"], ["d/a.py", "a.pyc"]),
        ("**/*.py", ["a.py", "d/e/a.py"], ["apy"]),
        ("d/**", ["d/a", "d/e/a"], ["da"]),
        ("**.py", ["a.py", "d/a.py"], ["a.c"]),
        ("{a,d/{b,c}}.?s", ["a.js", "d/c.ts"], ["b.js", "a./s"]),
        ("*.{py}", ["a.py"], ["a.p"]),
        ("{{name}}/a", ["{{name}}/a"], ["a"]),
        ("[!a-c]x", ["dx"], ["bx", "/x"]),
        ("app/[id]/(a)+", ["app/[id]/(a)+", "app/i/(a)+"], ["app/id/a"]),
        (r"a\*[{", ["a*[{"], ["ab[{"]),
    ],
)
def test_patterns(pattern, matching, others):
    assert list(filter(compile_globs(expand_braces(pattern)).match, matching + others)) == matching


async def test_files_come_newest_first(tools, project):
    names = ["src/b.py", ".hidden/c.py", "a.py", "src/d/e.py"]
    write(project, dict.fromkeys([*names, ".git/x.py", "directory.py/x"], ""))
    for age, name in enumerate(names):
        os.utime(project / name, (0, 100 - age))
    (project / "loop").symlink_to(".")
    assert (await tools.glob("**/*.py")).split("\n") == names
    assert await tools.glob("./*.py") == "a.py"
    assert await tools.glob("*/*.py", path="src") == "src/d/e.py"
    assert await tools.glob(f"{project}/src/*.py") == await tools.glob("src/") == "src/b.py"
    assert await tools.glob("e.py") == "No files match. Use **/ to look in subdirectories."


async def test_ignored_files_are_told_of_and_listed_when_named(tools, project):
    write(project, {".gitignore": "lib/\n*.o\n", "lib/p/a.js": "", "src/a.o": "", "src/a.c": ""})
    assert await tools.glob("src/*") == "src/a.c"
    assert "Only files that .gitignore lists match, such as lib/p/a.js" in await tools.glob("**/*.js")
    assert await tools.glob("**/*.js", path="lib") == await tools.glob("lib/p/*.js") == "lib/p/a.js"
    assert await tools.glob("src/a.o") == "src/a.o"
    assert await tools.glob("**/*.go") == "No files match."


async def test_count_and_time_are_capped(tools, project, monkeypatch):
    write(project, {f"{number}.txt": "" for number in range(250)})
    *names, note = (await tools.glob("*")).split("\n")
    assert len(names) == 200
    assert "newest 200" in note
    monkeypatch.setattr(glob, "TIMEOUT_SECONDS", 0)
    assert "unfinished" in await tools.glob("*")


async def test_bad_input(tools, project):
    write(project, {"source/a": ""})
    assert "Did you mean source?" in await refusal(tools.glob("*", path="sorce"))
    assert "no directory src" in await tools.glob("src/*")
    assert "not a directory" in await refusal(tools.glob("*", path="source/a"))
    assert "not valid" in await refusal(tools.glob("[z-a]"))
    assert "alternatives" in await refusal(tools.glob("{a,b}" * 30))
    assert "empty" in await refusal(tools.glob(""))


async def test_a_link_that_vanishes_in_mid_search_is_not_an_error(tools, project, monkeypatch):
    write(project, {"a.py": ""})
    (project / "link.py").symlink_to("a.py")
    readlink = os.readlink

    def removed_just_before(path):
        if str(path).endswith("link.py"):
            os.unlink(path)
        return readlink(path)

    monkeypatch.setattr(os, "readlink", removed_just_before)
    assert await tools.glob("*.py") == "a.py\nlink.py" and not (project / "link.py").is_symlink()
