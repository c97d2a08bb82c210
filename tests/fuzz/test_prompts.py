"""What the user or an editor puts in a prompt: mentions, and ACP's blocks."""

import base64
import contextlib
import io
from pathlib import Path

from acp import schema
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jumar.context.markdown import find_references, resolve_reference
from jumar.frontends.acp.content import read_prompt
from jumar.util.errors import ToolError, UsageError

HERE = Path(__file__)
BITS = ["@", " @", "~/", "../", "/", "\\ ", "\\", " ", "\n", "`", "(", "#", ".", "\0", "\ud800", "n" * 300]
texts = st.lists(st.sampled_from(BITS) | st.text(max_size=3), max_size=12).map("".join)


@given(texts)
def test_a_mention_is_found_after_anything_and_no_other_is_an_error(text):
    found = [
        resolve_reference(word, HERE.parent, HERE.parent) for word in find_references(f"@{HERE.name}, {text}")
    ]
    assert found[0] == (HERE, True)
    assert all(isinstance(path.suffix, str) for path, _ in found)


def picture(kind):
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def damaged(data, at, patch, cut):
    at %= len(data)
    return base64.b64encode(data[:at] + patch + (b"" if cut else data[at + len(patch) :])).decode()


pictures = st.sampled_from([picture(kind) for kind in ("PNG", "JPEG", "GIF", "WEBP")])
encoded = st.builds(damaged, pictures, st.integers(0, 700), st.binary(max_size=4), st.booleans()) | texts
uris = st.tuples(st.sampled_from(["", "file:///", "file://[", "file:///%ff%00"]), texts).map("".join)
attached = st.builds(schema.TextResourceContents.model_construct, uri=uris, text=texts | st.just("</file>"))
blobs = st.builds(schema.BlobResourceContents.model_construct, uri=uris, blob=encoded)
blocks = st.one_of(
    st.builds(schema.TextContentBlock.model_construct, text=texts),
    st.builds(schema.ImageContentBlock.model_construct, data=encoded, uri=st.none() | uris),
    st.builds(schema.ResourceContentBlock.model_construct, uri=uris),
    st.builds(schema.EmbeddedResourceContentBlock.model_construct, resource=attached | blobs),
)


@given(st.lists(blocks, max_size=3))
def test_an_editors_prompt_is_refused_or_fit_to_send(prompt):
    with contextlib.suppress(UsageError, ToolError):
        text, images = read_prompt(prompt)
        assert text.strip().encode()
        assert text.count("</file>") == text.count("<file")
        for image in images:
            Image.open(io.BytesIO(base64.b64decode(image.base64))).load()
