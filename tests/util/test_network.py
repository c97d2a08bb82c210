"""No test here opens a socket: the addresses are only classified."""

import asyncio

import pytest

from jumar.util.address_policy import check_address, checked_addresses
from jumar.util.errors import AccessDenied
from jumar.util.network import Unreachable, UpstreamProxy, address_kind, normalize_host, proxy_for
from support.network import Grants

SPELLINGS = {
    "example.test": [" Example.TEST. ", "ｅxample。test"],
    "xn--bcher-kva.test": ["Bücher.test", "XN--BCHER-KVA.test"],
    "xn--fa-hia.test": ["faß.test"],
    "127.0.0.1": [
        "127.1",
        "0x7F.0.0.1",
        "0177.0.0.1",
        "2130706433",
        "127.0.0.1.",
        "１２７.0.0.1",
        "[::ffff:7f00:1]",
    ],
    "::1": ["[::1]", "0:0:0:0:0:0:0:1"],
    "my_host.1a": ["my_host.1a"],
}
KINDS = {
    "public": "1.2.3.4 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4",
    "private": "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 192.0.0.100 224.0.0.1 255.255.255.255 fc00::1 "
    "fec0::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1",
    "loopback": "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 ::127.0.0.1 ::ffff:0:127.0.0.1 2002:7f00:1::",
    "link-local": "169.254.1.1 fe80::1%eth0 64:ff9b::169.254.1.1",
    "unspecified": "0.0.0.0 :: ::ffff:0.0.0.0",
    "cloud metadata": "100.100.100.200 fd00:ec2::254",
}


@pytest.mark.parametrize("normal", SPELLINGS)
def test_a_host_has_one_spelling(normal):
    assert {normalize_host(text) for text in [normal, *SPELLINGS[normal]]} == {normal}


@pytest.mark.parametrize(
    "text",
    [
        "",
        ".",
        "a..b",
        "a b",
        "a/b",
        "a@b",
        "a\nb",
        "a\0",
        "a:80",
        "[a]",
        "1.2.3.256",
        "a.1",
        "fe80::1%1",
        "x" * 64,
    ],
)
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match="is not a host name"):
        normalize_host(text)


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_address(kind):
    assert {text: address_kind(text) for text in KINDS[kind].split()} == dict.fromkeys(
        KINDS[kind].split(), kind
    )


@pytest.mark.parametrize(
    ("host", "address", "covered_by"),
    [
        ("a.test", "1.2.3.4", ["public", "named"]),
        ("a.test", "10.0.0.1", ["named"]),
        ("a.test", "127.0.0.1", []),
        ("a.localhost", "::1", []),
        ("a.test", "169.254.1.1", []),
        ("a.test", "0.0.0.0", []),
        ("a.test", "fd00:ec2::254", []),
        ("localhost", "::1", ["named"]),
        ("localhost", "169.254.1.1", []),
        ("127.0.0.1", "127.0.0.1", ["named"]),
        ("169.254.1.1", "169.254.1.1", ["named"]),
    ],
)
def test_what_a_grant_covers(host, address, covered_by):
    for reach in ("public", "named"):
        if reach in covered_by:
            check_address(host, address, reach)
        else:
            with pytest.raises(AccessDenied, match=rf"WebFetch\(domain:{host if covered_by else address}\)"):
                check_address(host, address, reach)


async def test_the_gate_comes_before_the_one_look_up():
    grants = Grants({"a.test": "named"}, {"a.test": ["fc00::1", "10.0.0.1", "10.0.0.1"]})
    with pytest.raises(AccessDenied):
        await checked_addresses(grants.gate, "secret.b.test", 80, grants.resolve)
    assert await checked_addresses(grants.gate, "A.test.", 443, grants.resolve) == ["10.0.0.1", "fc00::1"]
    assert (grants.asked, grants.looked_up) == ([("secret.b.test", 80), ("a.test", 443)], ["a.test"])


async def test_one_bad_address_refuses_the_host():
    grants = Grants({"a.test": "public"}, {"a.test": ["1.2.3.4", "10.0.0.1"]})
    with pytest.raises(AccessDenied, match="private address"):
        await checked_addresses(grants.gate, "a.test", 80, grants.resolve)


async def test_a_look_up_can_be_cancelled():
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await checked_addresses(
                Grants({"a.test": "public"}).gate, "a.test", 80, lambda _: asyncio.Event().wait()
            )


def test_the_users_proxy_is_chosen_by_scheme():
    environ = {
        "http_proxy": " plain.test:3128 ",
        "HTTP_PROXY": "other.test",
        "ALL_PROXY": "https://u:p%3A@all.test/",
    }
    assert proxy_for(environ, "http", "a.test", 80) == UpstreamProxy(False, "plain.test", 3128, None)
    assert proxy_for(environ, "https", "a.test", 443) == UpstreamProxy(True, "all.test", 443, ("u", "p:"))
    assert proxy_for(environ, "http", "127.0.0.2", 80) is None


@pytest.mark.parametrize(
    ("entry", "host", "direct"),
    [
        ("*", "a.test", True),
        ("x.test, A.test", "b.a.test", True),
        (".a.test", "a.test", True),
        ("*.a.test", "b.a.test", True),
        ("a.test", "ba.test", False),
        ("a.test:80", "a.test", True),
        ("a.test:81", "a.test", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8,<local>", "a.test", False),
        ("fc00::80", "fc00::80", True),
    ],
)
def test_no_proxy(entry, host, direct):
    assert (proxy_for({"http_proxy": "p.test", "NO_PROXY": entry}, "http", host, 80) is None) == direct


@pytest.mark.parametrize("value", ["socks5://me:secret@p.test", "http://me:secret@p.test:port"])
def test_an_unusable_proxy_is_an_error_without_its_password(value):
    with pytest.raises(Unreachable, match="HTTPS_PROXY must name an HTTP proxy") as caught:
        proxy_for({"HTTPS_PROXY": value}, "https", "a.test", 443)
    assert "secret" not in str(caught.value)
