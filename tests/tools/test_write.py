import json
import os

import pytest

import jumar
from jumar.testing import call
from jumar.tools.files.seen import SeenFiles
from support.file_tools import FileTools, refusal
from support.runs import write


@pytest.fixture
def sandbox():
    """These tools work in the harness, alike under every backend."""
    return "none"


@pytest.fixture
def tools(context):
    return FileTools(context)


async def test_a_new_file_and_our_own_last_write_need_no_read(tools, project):
    assert (await tools.write("d/e/a.txt", "a\r\nb")).text == "Created d/e/a.txt (2 lines)."
    assert (project / "d/e/a.txt").read_bytes() == b"a\r\nb"
    await tools.edit("d/e/a.txt", "a", "x")
    assert (await tools.write("d/e/a.txt", "")).text == "Replaced d/e/a.txt (0 lines)."
    await tools.write("__init__.py", "")
    assert (project / "__init__.py").read_bytes() == b""


async def test_a_file_must_be_read_whole_first_in_any_number_of_parts(tools, project):
    write(project, {"a.txt": "a\nb\nc\n"})
    assert "Read it first" in await refusal(tools.write("a.txt", "x"))
    await tools.read("a.txt", offset=3)
    await tools.read("a.txt", limit=1)
    assert "offset=2" in await refusal(tools.write("a.txt", "x"))
    assert (project / "a.txt").read_text() == "a\nb\nc\n"
    await tools.read("a.txt", offset=2, limit=1)
    await tools.write("a.txt", "x")
    assert (project / "a.txt").read_text() == "x"


async def test_neither_a_cut_line_nor_an_edit_counts_as_a_read(tools, project):
    write(project, {"a.txt": "a\n" + "b" * 3_000})
    await tools.edit("a.txt", "a", "c")
    assert "offset=1" in await refusal(tools.write("a.txt", "x"))
    await tools.read("a.txt")
    assert "offset=2" in await refusal(tools.write("a.txt", "x"))
    await tools.read("a.txt", offset=2, limit=1)
    await tools.write("a.txt", "x")


async def test_staleness_is_judged_by_content(tools, project):
    write(project, {"a.txt": "a\n", "b.txt": "a\n"})
    await tools.read("a.txt")
    await tools.read("b.txt")
    os.utime(project / "a.txt", (1, 1))
    await tools.write("a.txt", "x\n")
    status = (project / "b.txt").stat()
    write(project, {"b.txt": "b\n"})
    os.utime(project / "b.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "changed since" in await refusal(tools.write("b.txt", "x\n"))


async def test_read_records_can_be_rebuilt_and_rewound(tools, context, project):
    write(project, {"a.txt": "a\nb\n"})
    outputs = [await tools.read("a.txt", offset=line, limit=1) for line in (1, 2)]
    records = json.loads(json.dumps([output.details["seen"] for output in outputs]))
    assert "not read" in await refusal(FileTools(context).write("a.txt", "x"))
    tools.seen.restore(records[:1])
    assert "offset=2" in await refusal(tools.write("a.txt", "x"))
    records.append((await FileTools(context, SeenFiles(records)).write("a.txt", "x")).details["seen"])
    await FileTools(context, SeenFiles(records)).write("a.txt", "y")
    assert (project / "a.txt").read_text() == "y"


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\n", "x\ny\n", b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"\xef\xbb\xbfa\n", "\ufeffx", b"\xef\xbb\xbfx"),
        (b"a\r\nb\nc\r\n", "a\nb\nx\n", b"a\r\nb\nx\r\n"),
        (b"a\n", "a\r\n", b"a\r\n"),
        (b"\xff\xfea\0\n\0", "é\n", b"\xff\xfe\xe9\0\n\0"),
        (b"caf\xe9 \x81\nb\n", "café \ufffd\n€\n", b"caf\xe9 \x81\n\x80\n"),
        (b"# coding: latin-1\n\xe9\n", "# coding: utf-8\né\n", b"# coding: utf-8\n\xc3\xa9\n"),
    ],
)
async def test_a_rewrite_keeps_the_mark_the_encoding_and_the_endings(tools, project, before, content, after):
    write(project, {"a.txt": before})
    await tools.read("a.txt")
    await tools.write("a.txt", content)
    assert (project / "a.txt").read_bytes() == after


async def test_a_rewrite_that_cannot_be_encoded_is_an_error(tools, project):
    write(project, {"a.txt": b"caf\xe9\n"})
    await tools.read("a.txt")
    assert "U+1F600" in await refusal(tools.write("a.txt", "😀"))
    assert (project / "a.txt").read_bytes() == b"caf\xe9\n"


@pytest.mark.parametrize(
    "stub",
    [
        "# ... rest unchanged",
        "    // ... existing code ...",
        "/* rest of the file remains the same */",
        "<!-- … remaining content omitted -->",
        "# (rest of file unchanged)",
        "# Other methods unchanged",
        "// existing imports...",
        "[... rest of the implementation ...]",
    ],
)
async def test_a_stub_is_refused_unless_the_file_has_it_already(tools, project, stub):
    await tools.write("a.txt", "a\nb\n")
    assert "placeholder" in await refusal(tools.write("a.txt", f"x\n{stub}\n"))
    assert (project / "a.txt").read_text() == "a\nb\n"
    await tools.write("guide.txt", f"{stub}\n")
    await tools.write("guide.txt", f"{stub}\nmore\n")


async def test_ordinary_comments_are_not_stubs(tools, project):
    text = (
        "# The rest of the line is a comment.\n# unchanged\n...\n// Loading...\n...rest,\n[first, ...rest]\n"
    )
    text += "# Same as before, but now we do not need the mask...\n# With (..., M) it is the same.\n"
    await tools.write("a.txt", "a\n")
    await tools.write("a.txt", text)
    assert (project / "a.txt").read_text() == text


async def test_a_directory_is_not_a_file(tools, project):
    write(project, {"d/a": ""})
    assert "directory" in await refusal(tools.write("d", "x"))
    assert "directory" in await refusal(tools.write("new/", "x"))


async def test_the_diff_is_capped(tools):
    diff = (await tools.write("a.txt", "line\n" * 10_000)).details["diff"]
    assert diff.count("\n") == 201
    assert diff.endswith("left out.]\n")


async def test_a_change_made_while_the_question_waits_is_not_overwritten(harness, project):
    async def change_it_and_agree(_):
        write(project, {"a.txt": "the user's"})
        return jumar.Answer(True)

    write(project, {"a.txt": "old"})
    steps = [call("Read", file_path="a.txt"), call("Write", file_path="a.txt", content="new"), "Done."]
    run = await harness.run(steps, permission_mode="default", approver=change_it_and_agree)
    assert "has changed since" in run.results[1] and (project / "a.txt").read_text() == "the user's"
