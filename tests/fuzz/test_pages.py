"""Any response becomes text, and no markup loses the words between its tags."""

import re

from hypothesis import given
from hypothesis import strategies as st

from jumar.tools.web.content import body_to_text, html_to_text

URL = "https://site.test/a/"
NAMES = ["p", "div", "a", "pre", "code", "ul", "ol", "li", "table", "tr", "td", "h1", "br", "img", "base"]
ATTRIBUTES = ["", " href=b", " href='//[x'", " href", " start=7", " class=language-c", " alt=picture", "/"]
TAGS = st.builds(
    "<{}{}{}>".format, st.sampled_from(["", "/"]), st.sampled_from(NAMES), st.sampled_from(ATTRIBUTES)
)
SCRAPS = ["<", ">", "</", "<!", "<!--", "-->", "<![", "<?", "&#", "&#x", "&", "9" * 30, "d800", "'", "=", " "]
SCRAPS += ["<script>", "<svg>", "<title>", "<meta charset=", "utf-7", "utf-16", "idna", "hex", "+2AA-", "\0"]


@given(st.lists(TAGS | st.sampled_from([" ", "\n", "WORD", "WORD"]), max_size=30))
def test_every_word_survives_in_order(pieces):
    html = "".join(f"W{number}W" if piece == "WORD" else piece for number, piece in enumerate(pieces))
    assert re.findall(r"W\d+W", html_to_text(html, URL)) == re.findall(r"W\d+W", html)


@given(
    st.lists((TAGS | st.sampled_from(SCRAPS)).map(str.encode) | st.binary(max_size=3), max_size=30),
    st.sampled_from(["text/html", "text/plain", "application/xml", ""]),
    st.sampled_from([None, "utf-16", "utf-7", "hex", "undefined", "\0", "latin1"]),
)
def test_any_response_is_text_that_can_be_sent_or_is_binary(pieces, kind, charset):
    text = body_to_text(b"".join(pieces), kind, charset, URL)
    assert kind != "text/html" if text is None else text.encode().decode() == text
