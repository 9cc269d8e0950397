"""A user's own files are never taken for a part of a store or a home."""

import pytest

from trialtree import InputError
from trialtree.commands.plans import setup_of
from trialtree.store.gc import survey
from trialtree.store.store import Store

FOLDERS = "blobs checkpoints claims damaged drafts leases logs stages sweeps trials versions"
NAMES = ["paper.tex", "lr.json", "run1/model.safetensors", "12/notes/1-0.json"]


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").store(tmp_path.name)
    return str(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "checkpoints/run1/model.pt", "drafts/paper.tex"])
def test_a_place_with_other_contents_is_refused_as_a_new_store(place, name):
    files = Store(f"{place}/outer").files
    files.write("inner/.gitkeep", b"", replace=True)
    files.write(f"inner/{name}", b"mine", replace=True)
    with pytest.raises(InputError, match=f"holds {name.partition('/')[0]}"):
        Store(f"{place}/outer/inner")
    assert files.read("inner/format") is None
    files.write("empty/.gitkeep", b"", replace=True)
    assert Store(f"{place}/outer/empty").sweeps() == []


def test_gc_deletes_only_what_trialtree_wrote(tmp_path):
    store = Store(tmp_path)
    users = [f"{folder}/{name}" for folder in FOLDERS.split() for name in NAMES]
    left = [f"drafts/{'a' * 32}.tmp", f"claims/{'b' * 64}", f"blobs/cc/{'c' * 64}.safetensors"]
    left += [f"checkpoints/{'d' * 64}/1/2-0/{'e' * 64}.raw", f"sweeps/{'f' * 16}.json"]
    for name in users + left:
        store.files.write(name, b"{}", replace=True)
    for _ in range(2):  # The first sets the damaged record aside.
        assert store.sweeps() == []
        survey(store, unfinished=True).delete(store)
    kept = [entry.name for folder in FOLDERS.split() for entry in store.files.list(folder)]
    assert sorted(kept) == sorted(users)


def test_a_folder_with_other_contents_is_refused_as_a_new_home(tmp_path):
    (tmp_path / "data").mkdir()
    Store(tmp_path / "results")
    setup_of(tmp_path, None)
    (tmp_path / "mlflow.db").write_text("the user's own runs")
    with pytest.raises(InputError, match=r"holds mlflow\.db"):
        setup_of(tmp_path, None)
    Store(tmp_path / "store")
    assert setup_of(tmp_path, None).home == tmp_path
