import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from tests import projects
from trialtree import Blob, Folder
from trialtree.commands.value_difference import difference
from trialtree.core.stage import Context
from trialtree.errors import DamageError
from trialtree.store import gc
from trialtree.store.backends.s3 import PART_BYTES
from trialtree.store.store import Store, blob_path
from trialtree.values import codec, scratch


@pytest.fixture
def source(tmp_path):
    root = tmp_path / "source"
    (root / "a/empty").mkdir(parents=True)
    for name, text in {"a/x.json": "[1.0]", "é y": "[1.0]", "run": "#!", "none": ""}.items():
        (root / name).write_text(text)
    (root / "run").chmod(0o755)
    return root


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    in_s3 = request.param == "s3"
    return Store(request.getfixturevalue("s3").store(tmp_path.name) if in_s3 else tmp_path / "s")


def test_a_stored_folder_comes_back_as_a_private_copy(source, store, tmp_path):
    (source / "large").write_bytes(large := os.urandom(PART_BYTES + 5))
    folder, blobs = Folder(source), {}
    (source / "run").write_text("changed")
    encoded = codec.encode(folder, blobs)
    assert sorted(store.put_blobs(blobs.values()).values()) == [0, 2, 5, len(large)]
    back = codec.decode(encoded, Any, store.blob)
    assert back.names == ["a/x.json", "large", "none", "run", "é y"]
    copy = back.copy_to(tmp_path / "copy")
    assert Folder(copy) == folder and (copy / "a/empty").is_dir()
    assert [name for name in back.names if os.access(copy / name, os.X_OK)] == ["run"]
    (copy / "run").write_text("changed")
    assert back.read("run") == b"#!" and back.blob("large").load() == large

    store.files.write(blob_path(back.blob("run").name), b"!#", replace=True)
    with pytest.raises(DamageError):
        back.copy_to(tmp_path / "damaged")
    assert sorted(os.listdir(tmp_path / "damaged")) == ["a", "large", "none"]


def test_a_write_that_fails_midway_leaves_nothing(store):
    def chunks():
        yield bytes(PART_BYTES)
        raise DamageError("gone")

    with pytest.raises(DamageError):
        store.files.write("a/b", chunks(), replace=True)
    assert not [*store.files.list("a"), *store.files.drafts()]


def test_a_folder_is_passed_on_unread_and_its_names_are_no_paths(source):
    encoded = codec.encode(Folder(source))
    unreadable = codec.decode(encoded, Any, lambda name: Blob.stored(name, pytest.fail))
    assert codec.encode(unreadable) == encoded and not list(codec.strings(encoded))


def test_links_are_followed_and_taking_moves_only_the_folders_own_files(source, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("theirs")
    links = {"out": tmp_path / "outside", "z": "run", "broken": "absent", "a/up": ".."}
    for name, target in links.items():
        (source / name).symlink_to(target)
    with pytest.warns(UserWarning, match="(broken|up) is left out"):
        copied, taken = Folder(source), Folder.take(source)
    assert copied == taken and (taken.read("out/file"), taken.read("z")) == (b"theirs", b"#!")
    assert (tmp_path / "outside/file").exists() and not (source / "run").exists()


def test_a_temporary_copy_lasts_as_long_as_its_stage(source):
    folder = Folder(source)
    with Context().installed():
        path = Path(folder)
        assert (path / "run").read_text() == "#!" and folder.path() == path
    assert not path.exists() and Folder(folder) == folder


def test_scratch_files_of_a_killed_process_are_removed_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ours, start = scratch.folder(), "import os; from trialtree.values.scratch import folder; "

    def run(code):
        return Path(subprocess.check_output([sys.executable, "-uc", start + code], text=True)[:-1])

    killed = run("print(folder()); os._exit(0)")
    assert killed.exists()
    assert not run("print(folder())").exists() and not killed.exists() and ours.exists()


def test_verify_names_the_file_that_differs(source):
    old = Folder(source)
    (source / "a/x.json").write_text("[1.001]")
    assert "result/a/x.json[0] is 1.001" in difference(old, Folder(source), 0, "result")
    assert difference(old, Folder(source), 0.01, "result") is None
    (source / "run").write_text("other")
    assert "result/run has other bytes" in difference(old, Folder(source), 0.01, "result")
    (source / "run").unlink()
    assert difference(old, Folder(source), 0.01, "result") == "result/run is missing"


def test_a_sweep_shares_folders_and_gc_keeps_only_those_that_a_trial_logged(tmp_path):
    project = projects.Folder(tmp_path / "project", tmp_path / "home").write("""
        import pathlib, tempfile
        from trialtree import Folder, log_artifact

        @stage
        def grow(start: Folder | None) -> Folder:
            before = (pathlib.Path(start) / "w").read_bytes() if start else b""
            with tempfile.TemporaryDirectory() as out:
                pathlib.Path(out, "w").write_bytes(before + bytes(10**6))
                return Folder.take(out)

        def go(seed):
            log_artifact("model", last := grow(grow(None)))
            return len((last.path() / "w").read_bytes())
    """)
    outcome = project.sweep(seeds=(1, 2))
    assert outcome.values == [2e6, 2e6] and outcome.executed == ["grow", "grow"]
    assert project.sweep(seeds=(3,)).executed == []
    store, record = Store(project.home / "store"), outcome.records[0]
    for use in record.stages:
        assert store.stage(use.key).outputs == {}
        assert not any("scratch" in entry for entry in store.stage(use.key).inputs)
    gc.survey(store, unfinished=True).delete(store)
    assert [file.name for file in project.home.rglob("*.raw")] == [record.artifacts["model/w"]]
