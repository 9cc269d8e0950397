"""A store on a simulated NFS client, which remembers that a name was not found."""

import builtins
import errno
import io
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.store.test_store import commit
from trialtree.store.backends import local
from trialtree.store.leases import Claims, leased
from trialtree.store.store import Store


class Client:
    """The look-up cache of Linux's NFS client, with entries that never time out.

    A missing name stays missing until the client fetches its folder's attributes again. Opening
    the folder does that, by close-to-open consistency. A `stat` is answered from the cache.
    """

    def __init__(self, mount):
        self.mount, self.missing, self.stat = mount, set(), os.stat

    @contextmanager
    def active(self):
        with pytest.MonkeyPatch.context() as patch:
            calls = (os, "stat"), (os, "open"), (os, "scandir"), (io, "open"), (builtins, "open")
            for module, name in calls:
                patch.setattr(module, name, self.through_cache(getattr(module, name)))
            yield

    def through_cache(self, call):
        def cached(name, *arguments, **options):
            if isinstance(name, int) or not (path := Path(name)).is_relative_to(self.mount):
                return call(name, *arguments, **options)
            if self.missing.intersection([path, *path.parents]):
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", name)
            try:
                result = call(name, *arguments, **options)
            except FileNotFoundError:
                absent = (p for p in [*reversed(path.parents), path] if not os.access(p, os.F_OK))
                self.missing.add(next(absent))
                raise
            if call is not self.stat:
                self.missing = {entry for entry in self.missing if entry.parent != path}
            return result

        return cached


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


def test_the_simulated_client_hides_a_new_file(client, tmp_path):
    with client.active():
        assert not (tmp_path / "new").exists()
    (tmp_path / "new").touch()
    with client.active():
        assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("existing", ["", "a", "a/b"])
@pytest.mark.parametrize(
    ("look", "expected"),
    [
        (lambda files: files.read("a/b/c"), b"new"),
        (lambda files: files.size("a/b/c"), 3),
        (lambda files: list(files.chunks("a/b/c")), [b"new"]),
        (lambda files: [entry.name for entry in files.list("a/b")], ["a/b/c"]),
    ],
)
def test_a_file_that_another_node_has_just_written_is_found(client, existing, look, expected):
    files = Store(client.mount).files
    (client.mount / existing).mkdir(parents=True, exist_ok=True)
    with client.active():
        assert not look(files)
    files.write("a/b/c", b"new", replace=False)
    with client.active():
        assert look(files) == expected


def test_a_stage_that_another_node_has_just_committed_is_not_damaged(client):
    store = Store(client.mount)
    with client.active():
        assert store.stage("key") is None and not list(store.files.list("blobs"))
    record, blob = commit(store, "value")
    with client.active():
        assert store.stage("key") == record and store.blob(blob.name).load() == "value"
    assert not store.damaged()


def test_a_new_lease_of_another_node_keeps_its_claim(client):
    store = Store(client.mount)
    with client.active():
        assert not list(store.files.list("leases"))
    with leased(store) as lease:
        assert Claims(store, lease.owner).take("x")
        with client.active():
            assert not Claims(store, "ours").take("x")


def test_a_file_that_another_node_replaces_during_a_read_is_read_again(tmp_path, monkeypatch):
    files, read, errors = Store(tmp_path).files, local._contents, [errno.ESTALE]

    def stale_once(path):
        if errors:
            raise OSError(errors.pop(), "Stale file handle")
        return read(path)

    monkeypatch.setattr(local, "_contents", stale_once)
    assert files.read("format") == b"1\n" and not errors
