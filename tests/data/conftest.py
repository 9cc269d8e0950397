"""Fixtures for the data tests: a local download server and a temporary data folder."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from trialtree import Setup


class Handler(BaseHTTPRequestHandler):
    """A request handler that serves the server's `bodies`, truncated to `cut` bytes if set."""

    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.bodies.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    """Serve `bodies` by path on loopback. It is always on, so that no test really downloads."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.requests, server.cut = {}, [], None
        thread = Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("TRIALTREE_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def local(tmp_path):
    """Return a setup with an empty data folder whose name contains glob characters."""
    (tmp_path / "my data [1]").mkdir()
    return Setup(home=tmp_path / "home", data_dir=tmp_path / "my data [1]")


@pytest.fixture
def write(local):
    """Return a function that writes a file into the data folder."""

    def write(name, content):
        path = local.data_dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
