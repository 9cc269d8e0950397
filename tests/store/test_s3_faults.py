"""An S3 server that fails for a while. A proxy on loopback adds the faults to moto's answers."""

import os
import pickle
import random
import shutil
import ssl
import subprocess
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import boto3
import pytest

from trialtree import InputError
from trialtree.errors import StorageError
from trialtree.store.backends import s3 as backend
from trialtree.store.gc import survey
from trialtree.store.store import Store
from trialtree.values.streams import CHUNK_BYTES

pytestmark = pytest.mark.slow

SLOW_DOWN, UNAVAILABLE = (503, "SlowDown"), (503, "ServiceUnavailable")
CONFLICT = (409, "ConditionalRequestConflict")


class Proxy(BaseHTTPRequestHandler):
    """Asks `server.fault` what to do: answer with an error, "drop", "cut" the body, or nothing."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault, self.close_connection = self.server.fault(self), True
        if fault == "drop":
            return
        if isinstance(fault, tuple):
            status, data = fault[0], f"<Error><Code>{fault[1]}</Code></Error>".encode()
            headers = {"Content-Length": len(data)}
        else:
            moto = HTTPConnection(self.server.target)
            sent = {name: value for name, value in self.headers.items() if name != "Expect"}
            moto.request(self.command, self.path, body, sent)
            answer = moto.getresponse()
            status, data, headers = answer.status, answer.read(), dict(answer.headers)
            moto.close()
        self.send_response_only(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def server(s3, monkeypatch):
    """The proxy. Sleeping takes no time, and adds to its `slept`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.target = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc
        server.fault, server.slept = lambda request: None, 0

        def sleep(seconds):
            server.slept += seconds

        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(time, "sleep", sleep)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def store(server, s3, tmp_path):
    return Store(s3.store(tmp_path.name))


def fail(server, *faults):
    left = list(faults)
    server.fault = lambda request: left.pop(0) if left else None


def uploads(store):
    prefix = store.uri.removeprefix("s3://tests/")
    answer = boto3.Session().client("s3").list_multipart_uploads(Bucket="tests", Prefix=prefix)
    return [upload["Key"].removeprefix(prefix) for upload in answer.get("Uploads", [])]


def test_another_vendors_server_gets_no_checksums_and_workers_trust_its_authority(
    s3, tmp_path, monkeypatch
):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    key, bundle = tmp_path / "key.pem", tmp_path / "bundle.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", bundle]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bundle, key)

    def fault(request):
        return (400, "InvalidRequest") if "checksum" in str(request.headers).lower() else None

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.target, server.fault = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc, fault
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(bundle))
        pickled = pickle.dumps(Store(s3.store("ceph")))
        monkeypatch.delenv("AWS_CA_BUNDLE")
        bundle.unlink()
        assert pickle.loads(pickled).files.read("format") == b"1\n"
        server.shutdown()


def test_a_body_that_is_cut_is_continued(server, store):
    data = random.Random(0).randbytes(3 * CHUNK_BYTES)
    store.files.write("a", data, replace=True)
    fail(server, "cut", SLOW_DOWN, "cut")
    assert store.files.read("a") == data
    fail(server, "cut", "cut", "cut")
    assert b"".join(store.files.chunks("a")) == data


def test_a_download_never_joins_two_versions_of_an_object(server, store):
    store.files.write("a", b"1" * 3 * CHUNK_BYTES, replace=True)
    fail(server, "cut")
    chunks = store.files.chunks("a")
    next(chunks)
    store.files.write("a", b"2" * 3 * CHUNK_BYTES, replace=True)
    with pytest.raises(StorageError):
        list(chunks)


@pytest.mark.parametrize("fault", [SLOW_DOWN, UNAVAILABLE, "drop"])
def test_each_operation_outlasts_an_outage_of_three_minutes(server, store, fault):
    files = pickle.loads(pickle.dumps(store)).files  # As a new worker gets it.

    def during_outage(operation, *arguments, **options):
        server.slept, server.fault = 0, lambda request: fault if server.slept < 180 else None
        return operation(*arguments, **options)

    assert during_outage(files.write, "a/b", b"data", replace=False)
    during_outage(files.move, "a/b", "a/c")
    assert during_outage(files.read, "a/c") == b"data" and during_outage(files.size, "a/c") == 4
    assert [entry.name for entry in during_outage(list, files.list("a"))] == ["a/c"]
    during_outage(files.delete, "a/c")
    assert files.size("a/c") is None


def test_a_retry_leaves_a_stages_random_numbers_alone(server, store):
    state = random.getstate()
    fail(server, SLOW_DOWN, "drop", "cut")
    assert store.files.read("format") == b"1\n"
    assert random.getstate() == state


@pytest.mark.parametrize("fault", [UNAVAILABLE, "cut"])
def test_a_lasting_outage_is_not_blamed_on_credentials_and_is_waited_for_once(
    server, store, fault
):
    server.fault, waits = lambda request: fault, []
    for _ in range(2):
        server.slept = 0
        with pytest.raises(StorageError, match="can't read the store") as failure:
            store.files.read("format")
        assert "credentials" not in str(failure.value)
        waits.append(server.slept)
    assert 200 < waits[0] < 400 and waits[1] < 10


@pytest.mark.parametrize(
    ("fault", "cause"), [("drop", "Connection was closed"), ((403, "AccessDenied"), "credentials")]
)
def test_a_store_that_has_never_answered_is_refused_promptly(server, s3, fault, cause):
    server.fault = lambda request: fault
    with pytest.raises(InputError, match=cause):
        Store(s3.store("new"))
    assert server.slept < 10


@pytest.mark.parametrize("part_bytes", [2, backend.PART_BYTES])
def test_a_conflict_does_not_mean_that_the_object_exists(server, store, monkeypatch, part_bytes):
    monkeypatch.setattr(backend, "PART_BYTES", part_bytes)
    for data, written in ((b"first", True), (b"second", False)):
        fail(server, CONFLICT, CONFLICT)
        assert store.files.write("a", data, replace=False) == written
        assert store.files.read("a") == b"first"


def test_gc_removes_the_unfinished_uploads_of_this_store_only(server, store, monkeypatch):
    monkeypatch.setattr(backend, "PART_BYTES", 4)

    def chunks():
        yield b"12345"
        server.fault = lambda request: UNAVAILABLE  # So the writer can't remove its parts.
        yield b"67890"

    for name in ("blobs/ab/abc", "checkpoints/key/1/1-0/abc", "inner/blobs/ab/abc"):
        with pytest.raises(StorageError):
            store.files.write(name, chunks(), replace=True)
        fail(server)
    assert len(uploads(store)) == 3
    garbage = survey(store, unfinished=False)
    assert [entry.size for entry in garbage.files["leftovers"]] == [5, 5]
    garbage.delete(store)
    assert uploads(store) == ["/inner/blobs/ab/abc"]


def test_gc_works_without_the_permission_to_list_uploads(server, store):
    server.fault = lambda request: (403, "AccessDenied") if "uploads" in request.path else None
    assert not survey(store, unfinished=False).files["leftovers"]
