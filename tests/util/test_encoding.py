import subprocess
import sys

import pytest

from jumar.util.encoding import Encoding, decode, detect_encoding


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("naïve 日本語\0", "utf-8"),
        ("naïve", "utf-8-sig"),
        ("naïve", "utf-16"),
        ("naïve", "utf-32"),
        ("café", "cp1252"),
        ("20°C ±1 µm, Größe, informações", "cp1252"),
        ("# 计算账户余额，然后返回", "gbk"),
        ("// テスト", "cp932"),
    ],
)
def test_text_is_decoded_in_the_encoding_that_it_was_saved_in(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_stray_byte_does_not_garble_utf8():
    assert decode("é é é".encode() + b"\xff\r\n") == "é é é\ufffd\n"


@pytest.mark.parametrize("body", [b"\x1b(aaaaaaaaaaa", b"\x1b.J\x1bNa"])
def test_a_declaration_that_the_bytes_do_not_fit_is_ignored(body):
    assert detect_encoding(b"# coding: iso2022_jp_2\n" + body) == Encoding()


def test_utf8_does_not_load_the_detector():
    code = "import sys, jumar.util.encoding as e; e.decode('é'.encode()); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('chardet' in sys.modules)"], check=True)


@pytest.mark.parametrize(
    ("name", "comment"),
    [
        ("gbk", "计算订单的总价,然后返回结果。这个函数不会修改订单。"),
        ("shift_jis", "注文の合計を計算して、結果を返します。"),
    ],
)
def test_a_few_comments_decide_the_encoding_of_a_long_source_file(name, comment):
    text = "total = price * quantity + shipping\n" * 2000 + f"# {comment}\n" * 3
    assert decode(text.encode(name)) == text
