"""A checkpoint writes each blob once, and keeps it for as long as any rank needs it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from trialtree import Blob
from trialtree.store.checkpoints import Progress, StoredCheckpoint
from trialtree.store.store import Store


def opened(store, rank=0, ranks=1, key="key"):
    def progress():
        return Progress([], 0.0, {})

    return StoredCheckpoint(
        store, key, 1, rank, ranks, 0, progress, lambda _: True, lambda _: None, lambda: None
    )


def in_threads(store, ranks, work):
    """Call `work` with a new checkpoint for each rank, in threads that stand in for workers."""
    barrier, values = threading.Barrier(ranks, timeout=60), [None] * ranks

    def run(rank):
        def gathered(value):
            values[rank] = value
            barrier.wait()
            found = list(values)
            barrier.wait()
            return found

        checkpoint = opened(store, rank, ranks)
        checkpoint.gathered = gathered
        return work(checkpoint)

    with ThreadPoolExecutor(ranks) as pool:
        return list(pool.map(run, range(ranks)))


def blob_files(folder):
    return sorted(path.read_text() for path in folder.glob("checkpoints/**/*.txt"))


@pytest.mark.parametrize("ranks", [1, 3])
def test_only_new_blobs_are_written_and_only_needed_ones_stay(tmp_path, monkeypatch, ranks):
    store, rng, written = Store(tmp_path), Random(0), []
    write = store.files.write

    def counting(name, data, **options):
        written.extend([name] if name.endswith(".txt") else [])
        return write(name, data, **options)

    monkeypatch.setattr(store.files, "write", counting)
    history = [[None] * ranks]
    for _ in range(8):  # Each attempt resumes, and saves twice.
        states = [[rng.sample("abcdefgh", 3) for _ in range(ranks)] for _ in range(2)]

        def attempt(checkpoint, states=states):
            found = checkpoint.load()
            for state in states:
                checkpoint.save([Blob(text) for text in state[checkpoint.rank]])
            return found and [blob.load() for blob in found]

        written.clear()
        assert in_threads(store, ranks, attempt) == history[-1]
        held = [{text for own in state for text in own or ()} for state in [history[-1], *states]]
        assert len(written) == len(held[1] - held[0]) + len(held[2] - held[1])
        assert blob_files(tmp_path) == sorted(held[2])
        history += states


def test_a_blob_that_has_gone_is_written_again(tmp_path):
    checkpoint = opened(Store(tmp_path))
    checkpoint.save(Blob("best"))
    next(tmp_path.glob("checkpoints/**/*.txt")).unlink()
    checkpoint.save(Blob("best"))
    assert opened(Store(tmp_path)).load().load() == "best"


def test_a_save_that_is_cut_off_leaves_the_last_one_whole(tmp_path):
    def full_disk():
        raise OSError("no space")

    checkpoint = opened(Store(tmp_path))
    checkpoint.save([Blob("best"), Blob("first")])
    checkpoint.save([Blob("best"), Blob("second")])
    with pytest.raises(OSError, match="no space"):
        checkpoint.save([Blob("third"), Blob.stored("0.txt", full_disk)])
    assert [blob.load() for blob in opened(Store(tmp_path)).load()] == ["best", "second"]
    assert blob_files(tmp_path) == ["best", "second"]
