from concurrent.futures import ThreadPoolExecutor

import pytest

from trialtree import Blob, InputError
from trialtree.errors import DamageError
from trialtree.records import Point, StageRecord
from trialtree.store import Store


def commit(store, text):
    blob = Blob(text)
    record = StageRecord("m:f", text, store.put_blobs([blob]), [Point("loss", 1, 0.5, 9.0)], 1.5)
    store.commit_stage("key", record)
    return record, next(store.files.root.rglob(blob.name))


def test_the_first_commit_wins(tmp_path):
    record, _ = commit(Store(tmp_path), "first")
    commit(Store(tmp_path), "second")
    assert Store(tmp_path).stage("key") == record


def test_racing_commits_agree_and_leave_no_drafts(tmp_path):
    store = Store(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        seen = pool.map(lambda i: commit(store, str(i)) and store.stage("key").result, range(32))
    assert len(set(seen)) == 1
    assert not list(tmp_path.rglob("*.tmp"))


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


def test_an_altered_blob_is_never_handed_out(tmp_path):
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
