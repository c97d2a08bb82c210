"""The factory for HTTP clients, against sites on loopback."""

import httpx2
import pytest

from jumar.util.http import async_client, sync_client
from jumar.util.network import Unreachable
from support.network import Site, certificate


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"])
async def test_each_certificate_variable_is_trusted(variable, tmp_path):
    tls, file = certificate(tmp_path, "localhost")
    with Site("127.0.0.1", tls) as site:
        url, site.pages["/"] = f"https://localhost:{site.port}/", b"hello"
        async with async_client({variable: str(file)}, url) as client:
            assert (await client.get(url)).text == "hello"
        with sync_client({}, url) as client, pytest.raises(httpx2.ConnectError, match="certificate"):
            client.get(url)
    with pytest.raises(Unreachable, match=f"{variable} .* gives no certificates"):
        sync_client({variable: str(tmp_path / "none")}, url)


def test_a_client_for_plain_http_loads_no_certificates_and_trusts_nobody(tmp_path):
    with (
        Site("127.0.0.1", certificate(tmp_path, "localhost")[0]) as site,
        sync_client({"SSL_CERT_FILE": str(tmp_path / "none")}, "http://localhost/") as client,
        pytest.raises(httpx2.ConnectError, match="certificate"),
    ):
        client.get(f"https://localhost:{site.port}/")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_proxy_gets_its_login_and_no_redirect_is_followed(scheme, tmp_path):
    tls, file = certificate(tmp_path, "localhost")
    url = "http://site.invalid/"
    with Site("127.0.0.1", tls if scheme == "https" else None) as proxy:
        proxy.pages[url] = (302, {"Location": "/next"}, b"")
        environ = {"all_proxy": f"{scheme}://a:b%40@localhost:{proxy.port}", "SSL_CERT_FILE": str(file)}
        with sync_client(environ, url) as client:
            assert client.get(url).status_code == 302
    ((_, headers),) = proxy.requests
    assert headers["Proxy-Authorization"] == "Basic YTpiQA=="
