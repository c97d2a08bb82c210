"""Whatever a file holds, an edit changes its own span or is refused."""

import codecs
import contextlib
import encodings.aliases
import io

from hypothesis import given
from hypothesis import strategies as st

from jumar.tools.files.line_reader import read_page, text_chunks
from jumar.tools.files.matching import find_replacements
from jumar.tools.files.text_file import Replacement, TextFile
from jumar.util.encoding import detect_encoding
from jumar.util.errors import ToolError

CODECS = sorted({*encodings.aliases.aliases.values(), "idna", "punycode", "raw_unicode_escape", "charmap"})
MARKS = [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE]
BYTES = [b"a", b" ", b"\n", b"\r\n", b"\r", b"\0", b"\xe9", b"\x81", b"\\u", b"\x1b$B", b"~{", b"\x00\xd8"]
BYTES += [text.encode(name) for text in ("日本", "é") for name in ("utf-8", "gbk", "utf-16-le")]
STARTS = st.sampled_from(MARKS) | st.sampled_from(CODECS).map(lambda name: f"# coding: {name}\n".encode())
FILES = st.builds(
    lambda start, body: start + b"".join(body),
    STARTS,
    st.lists(st.sampled_from(BYTES) | st.binary(max_size=2), max_size=20),
)


def texts(pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def read_and_change(data, first, last, new):
    if not (encoding := detect_encoding(data)):
        return
    read_page(text_chunks(io.BytesIO(data), encoding, lambda: None), 1, 100, 100, 10_000)
    with contextlib.suppress(ToolError):
        document = TextFile(data, "a")
        start, end = sorted(place % (len(document.text) + 1) for place in (first, last))
        assert document.replaced([Replacement(start, end, document.text[start:end])]) == data
        changed = document.replaced([Replacement(start, end, new)])
        before, after = (
            each[len(encoding.bom) :].decode(encoding.name, encoding.lossless).replace("\r", "")
            for each in (data, changed)
        )
        head, tail = (len(part.replace("\r", "")) for part in (document.text[:start], document.text[end:]))
        assert after == before[:head] + new + before[len(before) - tail :]
        document.rewritten(document.text)


@given(FILES, st.integers(0, 99), st.integers(0, 99), texts(["x", "é", "日", "\n"], 4))
def test_any_bytes_are_read_and_changed_or_refused(data, first, last, new):
    read_and_change(data, first, last, new)


def test_any_declared_encoding_is_used_or_passed_over():
    for name in CODECS:
        read_and_change(f"# coding: {name}\na\n".encode(), 0, 1, "é")


@given(
    st.sampled_from([("utf-8", b""), ("utf-8", codecs.BOM_UTF8), ("utf-16-be", codecs.BOM_UTF16_BE)]),
    *[texts(["a", "é", "😀", " ", "\n", "\r\n"], 6)] * 3,
    texts(["a", "ü", "\n"], 5),
)
def test_the_bytes_around_a_replacement_survive(saved_as, head, old, tail, new):
    name, mark = saved_as
    document = TextFile(mark + (head + old + tail).encode(name), "a")
    start, end = (len(text.replace("\r", "")) for text in (head, head + old))
    data = document.replaced([Replacement(start, end, new)])
    assert TextFile(data, "a").text == document.text[:start] + new + document.text[end:]
    assert data.startswith(mark + head.encode(name)) and data.endswith(tail.encode(name))


CODE = ["a", "b", "(", "\n", "\n", " ", "  ", "\t", "\x0c", "\xa0"]
GAPS = st.lists(st.sampled_from([" ", "  ", "\t"]), min_size=30, max_size=30)


@given(texts(CODE), texts(CODE), texts(CODE), texts(CODE), GAPS)
def test_a_match_but_for_blanks_changes_no_other_word_or_line(head, meant, tail, new, gaps):
    text, old = head + meant + tail, "".join(gaps.pop() if each in " \t" else each for each in meant)
    try:
        [(start, end, written)], exact = find_replacements(text, old or "a", new, every=False)
    except ToolError as error:
        assert ("old_string" in str(error) and text.count(old or "a") != 1) or "more than once" in str(error)
        return
    result, words = text[:start] + written + text[end:], "".join((old or "a").split())
    assert result.count("\n") == text.count("\n") - old.count("\n") + new.count("\n")
    before = "".join(text[:end].split()).removesuffix(words)
    assert "".join(result.split()) == before + "".join((new + text[end:]).split())
    assert not exact or result == text.replace(old or "a", new)


def test_a_large_block_is_moved_to_the_files_indentation():
    def block(indent, word):
        return "".join(f"{indent * (1 + number % 3)}{word}{number}\n" for number in range(2_000))

    [found], _ = find_replacements(block("\t", "a"), block("    ", "a"), block("    ", "b"), every=False)
    assert found.text == block("\t", "b")


def test_a_loose_match_is_found_after_very_many_lines_that_nearly_match():
    text = "0\n" * 1_000_000 + "end\n"
    [found], _ = find_replacements(text, " 0\n" * 500 + " end", " end", every=False)
    assert (found.start, found.text) == (2 * 999_500, "end")
