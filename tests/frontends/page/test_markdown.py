import pytest

from jumar.frontends.page.markdown import parse


def words(tree):
    return "".join(node if isinstance(node, str) else words(node["children"]) for node in tree)


@pytest.mark.parametrize("text", ["<!-- delete it -->", "[note]: delete-it", "<details>delete it</details>"])
def test_what_markdown_would_hide_stays_text(text):
    assert words(parse(text)) == text


@pytest.mark.parametrize("text", ["> " * 200 + "a", "*" * 2000 + "a" + "*" * 2000, "a " * 30_000], ids=len)
def test_text_that_is_too_deep_or_too_long_is_not_parsed(text):
    assert parse(text) is None
