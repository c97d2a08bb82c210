"""Stand-ins for the user's grants, for DNS and for web sites. Nothing here leaves the loopback interface."""

import contextlib
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jumar.util.errors import AccessDenied


class Grants:
    """A gate and a resolver that know only what they are given, and record what they are asked."""

    def __init__(self, reach=None, names=None):
        self.reach = reach or {}
        self.names = names or {}
        self.asked = []
        self.looked_up = []

    async def gate(self, host, port):
        self.asked.append((host, port))
        if host not in self.reach:
            raise AccessDenied("The user said no.")
        return self.reach[host]

    async def resolve(self, host):
        self.looked_up.append(host)
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return self.names[host]


class Site(contextlib.AbstractContextManager):
    """Serves `pages`: by path, a body, or (status, headers, body), or a function of the request handler."""

    def __init__(self, address="127.0.0.2", tls=None):
        self.pages = pages = {}
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def handle(self):
                with contextlib.suppress(OSError):
                    super().handle()

            def do_GET(self):
                requests.append((self.path, self.headers))
                page = pages.get(self.path, (404, {}, b"No such page"))
                if callable(page):
                    self.close_connection = True
                    return page(self)
                status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                return self.wfile.write(b"" if self.command == "HEAD" else body)

            do_CONNECT = do_HEAD = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            def server_bind(self):
                # The base class would look up the address's name.
                self.socket.bind(self.server_address)

        self._server = Server((address, 0), Handler)
        self.port = self._server.socket.getsockname()[1]
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{address}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def certificate(directory, name):
    """A server's TLS context for one name, and the file that makes a client trust it."""
    key, public = directory / f"{name}.key", directory / f"{name}.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    )
    files = ["-keyout", key, "-out", public, "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, key)
    return context, public
