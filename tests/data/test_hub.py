"""Hub data sets, read from a folder and from a mock Hub on loopback."""

import hashlib
import json
import socket
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

import datasets
import huggingface_hub.file_download
import pytest

from trainables.data import own, records
from trainables.data.declaration import OwnTask
from trialtree import InputError

COMMIT = "ab" * 20
CARD = """---
configs:
- config_name: en
  data_files:
  - {split: train, path: train-*.csv}
  - {split: dev, path: dev.csv}
  - {split: test, path: test.csv}
- config_name: fr
  data_files: [{split: train, path: dev.csv}]
dataset_info:
- config_name: en
  features:
  - {name: input, dtype: string}
  - {name: target, dtype: {class_label: {names: {'0': bad, '1': good}}}}
- config_name: fr
---
"""
FILES = {
    "README.md": CARD,
    "train-0.csv": "input,target\na,0\nb,1\n",
    "train-1.csv": "input,target\nc,1\n",
    "dev.csv": "input,target\n007,1\nNA,0\n",
    "test.csv": "input,target\nd,-1\n",
}


class Hub(BaseHTTPRequestHandler):
    """A mock Hub that serves `FILES` as the data set me/pets, at the revision v1."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        name = path.rpartition("/")[2]
        entries = [{"type": "file", "path": n, "size": len(FILES[n]), "oid": n} for n in FILES]
        if "/me/pets" not in path:
            return self.reply(404, "", "RepoNotFound")
        if "/v1" not in path and COMMIT not in path and path != "/api/datasets/me/pets":
            return self.reply(404, "", "RevisionNotFound")
        if "/paths-info/" in path:
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            return self.reply(200, json.dumps([e for e in entries if e["path"] in asked["paths"]]))
        if "/tree/" in path and name == COMMIT:
            return self.reply(200, json.dumps(entries))
        if path.startswith("/api/") and "/tree/" not in path:
            return self.reply(200, json.dumps({"id": "me/pets", "sha": COMMIT}))
        if name not in FILES:
            return self.reply(404, "", "EntryNotFound")
        if self.command == "GET":
            self.server.fetched.append(name)
        return self.reply(200, FILES[name])

    do_HEAD = do_POST = do_GET

    def reply(self, status, body, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body.encode()).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Run the mock Hub for every test, and refuse any other host before it is looked up."""
    resolve, other_hosts = socket.getaddrinfo, []

    def loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            other_hosts.append(host)
            raise AssertionError(f"{host} is not loopback")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched, address = [], f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for module, name, value in [
            (huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template),
            (huggingface_hub.file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template),
            (datasets.config, "HF_ENDPOINT", address),
            (datasets.config, "HUB_DATASETS_URL", address),
            (datasets.config, "HF_HUB_OFFLINE", False),
            (huggingface_hub.constants, "ENDPOINT", address),
            (huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub")),
            (huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True),
        ]:
            monkeypatch.setattr(module, name, value)
        thread = Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
    assert other_hosts == []


def load(setup, **changes):
    fields = {"hub": "me/pets", "subset": "en", "revision": "v1", "train": "train", "test": "dev"}
    declared = OwnTask(instruction="Say.", metric="em", **fields | changes)
    return own.load("mine", declared, setup, train_rows=None, eval_rows=None)


def test_text_stays_text_labels_are_named_and_files_are_downloaded_once(local, hub):
    task = load(local)
    assert [(r["context"], *r["answers"]) for r in task.test] == [("007", "good"), ("NA", "bad")]
    assert sorted(row["context"] for row in task.train + task.valid) == ["a", "b", "c"]
    assert set(task.sources) == {"mine/revision", "mine/train/0", "mine/train/1", "mine/test"}
    assert task.sources["mine/revision"] == COMMIT
    assert load(local) == task
    assert sorted(hub.fetched) == ["README.md", "dev.csv", "train-0.csv", "train-1.csv"]


def test_a_folder_gives_the_same_rows(local, write, hub, tmp_path):
    for name, content in FILES.items():
        write(f"pets/{name}", content)
    with pytest.raises(InputError, match="treats as a pattern"):
        load(local, hub="pets")
    (local.data_dir / "pets").rename(tmp_path / "pets")
    task = load(replace(local, sweep_dir=tmp_path), hub="pets", revision=None)
    assert hub.fetched == [] and "mine/revision" not in task.sources
    assert replace(task, sources={}) == replace(load(local), sources={})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hub": "me/cats"}, "Cannot load the data set me/cats"),
        ({"revision": "v2"}, "Revision 'v2' doesn't exist"),
        ({"subset": "de"}, r"'de' not found. Available: \['en', 'fr'\]"),
        ({"subset": None}, "Config name is missing"),
        ({"test": "validation"}, "no split 'validation'. There are: train, dev, test"),
        ({"test": "test"}, "line 2: target is empty"),
    ],
)
def test_errors_name_what_is_missing_from_the_hub(local, changes, cause):
    with pytest.raises(InputError, match=cause):
        load(local, **changes)


def test_a_large_split_is_refused_before_it_is_downloaded(local, hub, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", len(FILES["train-0.csv"]) + 1)
    with pytest.raises(InputError, match="The split train of me/pets is too large"):
        load(local)
    assert hub.fetched == ["README.md"]
