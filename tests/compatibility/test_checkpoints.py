"""A stage resumes from a checkpoint that a release has saved."""

from tests.store.test_checkpoints import blob_files, opened
from trialtree import Blob
from trialtree.store.store import Store


def test_a_released_checkpoint_opens_and_its_blobs_serve_the_next_one(first_release, tmp_path):
    first_release.run("write_checkpoint.py", tmp_path / "store", cwd=tmp_path)
    store = Store(tmp_path / "store")
    checkpoint = opened(store)
    state = checkpoint.load()
    assert (state["steps"], state["best"].load(), state["last"].load()) == (10, "best", "first")
    checkpoint.save(state | {"last": Blob("second")})
    assert blob_files(tmp_path / "store") == ["best", "second"]
    assert opened(store).load()["best"].load() == "best"
