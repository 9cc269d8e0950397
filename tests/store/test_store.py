import errno
import json
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from trialtree import Blob, InputError
from trialtree.errors import DamageError, StorageError
from trialtree.store.gc import survey
from trialtree.store.leases import LAPSE_SECONDS, Claims, Lease, leased
from trialtree.store.records import MetricPoint, StageRecord, TrialRecord
from trialtree.store.store import Store


def commit(store, text):
    blob = Blob(text)
    record = StageRecord(
        "m:f", text, store.put_blobs([blob]), [MetricPoint("loss", 1, 0.5, 9.0)], 1.5
    )
    store.commit_stage("key", record)
    return record, next(store.files.root.rglob(blob.name))


def test_the_first_commit_wins(tmp_path):
    record, _ = commit(Store(tmp_path), "first")
    commit(Store(tmp_path), "second")
    assert Store(tmp_path).stage("key") == record


def test_concurrent_commits_agree_and_leave_no_drafts(tmp_path):
    store = Store(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        seen = pool.map(lambda i: commit(store, str(i)) and store.stage("key").result, range(32))
    assert len(set(seen)) == 1
    assert not list(tmp_path.rglob("*.draft"))


def test_links_stay_within_a_folder_and_only_gc_sees_a_killed_writers_draft(tmp_path, monkeypatch):
    def link(source, target, link=os.link):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")  # As on BeeGFS and AFS.
        link(source, target)

    monkeypatch.setattr(os, "link", link)
    store = Store(tmp_path)
    with monkeypatch.context() as killed:
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        record, _ = commit(store, "value")
    assert store.read_all("stages", StageRecord) == [record]
    (draft,) = survey(store, unfinished=False).files["leftovers"]
    assert draft.name.startswith("stages/ke/.")


@pytest.mark.parametrize("damage", ["cut record", "alter record", "cut blob", "delete blob"])
def test_a_damaged_result_counts_as_absent_and_can_be_committed_again(tmp_path, damage):
    store = Store(tmp_path)
    record, blob = commit(store, "value")
    path = blob if "blob" in damage else next(tmp_path.rglob("key.json"))
    data = path.read_bytes()
    path.write_bytes(data.replace(b"1.5", b"2.5") if "alter" in damage else data[:-2])
    if "delete" in damage:
        path.unlink()
    assert store.stage("key") is None
    commit(store, "value")
    assert store.stage("key") == record and store.blob(blob.name).load() == "value"


def test_a_reformatted_record_is_still_intact(tmp_path):
    store = Store(tmp_path)
    record, _ = commit(store, "value")
    path = next(tmp_path.rglob("key.json"))
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    assert store.stage("key") == record


def test_an_altered_blob_is_never_returned(tmp_path):
    store = Store(tmp_path)
    _, path = commit(store, "value")
    path.write_text("VALUE")
    with pytest.raises(DamageError, match="altered"):
        store.blob(path.name).load()
    assert store.stage("key") is None


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(InputError, match="format '2'"):
        Store(tmp_path)
    assert (tmp_path / "format").read_text() == "2\n"


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    in_s3 = request.param == "s3"
    return Store(request.getfixturevalue("s3").store(tmp_path.name) if in_s3 else tmp_path)


def test_a_folder_and_a_bucket_behave_alike(store):
    files = store.files
    assert (files.read("a/b"), files.size("a/b"), list(files.list("a"))) == (None, None, [])
    assert [files.write("a/b", data, replace=False) for data in (b"1", b"22")] == [True, False]
    assert files.read("a/b") == b"1" and files.write("a/b", b"333", replace=True)
    files.write("ab/c", b"", replace=True)
    files.move("a/b", "a/c/d")
    files.move("a/absent", "a/e")
    assert [entry[:2] for entry in files.list("a")] == [("a/c/d", 3)]
    for _ in range(2):
        files.delete("a/c/d")
    assert files.size("a/c/d") is None and files.size("ab/c") == 0


def test_a_pickled_bucket_has_no_credentials_and_borrows_them(s3, monkeypatch):
    store = Store(s3.store("lent"))
    keys, pickled = store.files.keys(), pickle.dumps(store)
    assert s3.secret.encode() not in pickled
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}")
    with pytest.raises(StorageError, match="no AWS credentials were found"):
        pickle.loads(pickled).files.read("format")
    lent = pickle.loads(pickled).files
    lent.borrow(lambda: keys)
    assert lent.read("format") == b"1\n"


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("s3://absent/x", "the bucket absent does not exist"),
        ("s3://me:hunter2@tests/x", "can't hold credentials"),
        ("s3://", "must have the form s3://BUCKET"),
        ("gs://me:hunter2@tests", "a folder or an s3:// URI, not gs://"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_with_the_cause(s3, uri, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Store(uri)
    assert "hunter2" not in str(refusal.value)


def test_a_claim_holds_while_its_owner_lives(store):
    ours = Claims(store, "ours")
    with leased(store) as lease:
        theirs = Claims(store, lease.owner)
        assert theirs.take("x") and theirs.take("x") and not ours.take("x")
        ours.release("x")
        assert not ours.take("x") and ours.take("y")
    assert ours.take("x")


def test_a_lease_from_another_machine_expires_unless_it_is_renewed(store):
    for age, free in ((LAPSE_SECONDS / 2, False), (LAPSE_SECONDS * 2, True)):
        store.write("leases/far.json", Lease("far", "host", "elsewhere", 1, 1, time.time() - age))
        assert Claims(store, "far").take("x") and Claims(store, "ours").take("x") == free


def test_a_failure_never_replaces_a_finished_trial(store):
    done = TrialRecord({}, {}, {}, "finished")
    for record in (TrialRecord({}, {}, {}), done, TrialRecord({}, {}, {})):
        store.commit_trial("id", "v", record)
    assert store.trial("id", "v") == done
