"""A damaged image is refused, or is sent in a form that decodes."""

import base64
import functools
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jumar.tools.files.images import image_kind, prepare_image
from jumar.util.errors import ToolError


@functools.cache
def picture(kind, width, frames):
    image, output, exif = Image.linear_gradient("L").resize((width, 2)), io.BytesIO(), Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "maker"
    more = {"save_all": True, "append_images": [image.rotate(180)]} if frames and kind != "jpeg" else {}
    image.save(output, kind, exif=exif, **more)
    return output.getvalue()


PICTURES = st.builds(
    picture, st.sampled_from(["png", "jpeg", "gif", "webp"]), st.sampled_from([3, 2_001]), st.booleans()
)
DAMAGE = st.lists(st.tuples(st.integers(3, 400), st.integers(0, 3), st.binary(max_size=3)), max_size=3)


@given(PICTURES, DAMAGE)
def test_a_damaged_image_is_refused_or_decodes(recwarn, data, damage):
    for place, cut, put in damage:
        place %= len(data)
        data = data[:place] + put + data[place + (len(put) if cut else 0) + (cut == 3) :]
    if not (kind := image_kind(data)):
        return
    try:
        image, _ = prepare_image(data, kind, "a")
    except ToolError as error:
        assert damage and ("corrupt" in str(error) or "too large" in str(error))
        return
    finally:
        assert not recwarn.list, "a warning would be printed over the screen"
    with Image.open(io.BytesIO(base64.b64decode(image.base64))) as sent:
        sent.load()
        assert max(sent.size) <= 2_000
    recwarn.clear()


@pytest.mark.parametrize("chunk", [b"eXIf", b"IDAT"])
def test_only_a_needed_chunk_of_a_png_must_have_a_good_checksum(chunk):
    data = bytearray(picture("png", 3, False))
    start = data.index(chunk) - 4
    end = start + 12 + int.from_bytes(data[start : start + 4])
    data[end - 1] ^= 1
    if chunk == b"IDAT":
        with pytest.raises(ToolError, match="corrupt"):
            prepare_image(bytes(data), "png", "a")
    else:
        assert base64.b64decode(prepare_image(bytes(data), "png", "a")[0].base64) == data[:start] + data[end:]
