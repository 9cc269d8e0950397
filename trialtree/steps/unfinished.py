"""Keeps the files of a step that has failed or was interrupted, until `gc` deletes them.

A step marks its scratch folders, and a marked folder is set aside instead of being removed, even
after its process was killed. `salvage` then moves it into the store, as a checkpoint.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from trialtree.steps import private_folder, stored_credentials
from trialtree.store import checkpoints
from trialtree.store.store import Store
from trialtree.values import codec, scratch
from trialtree.values.folder import Folder


def mark(folder: Path, store: Store, key: str, project: str = "") -> None:
    """Have a step's `{out}` kept, or its private folder if `project` is given."""
    details = {"store": store.uri, "key": _key(key, bool(project)), "project": project}
    (folder / scratch.MARK).write_text(json.dumps(details))


def release(folder: Path) -> None:
    """Let a marked folder be removed, with what earlier attempts at its step have left."""
    with suppress(FileNotFoundError):
        own = json.loads((folder / scratch.MARK).read_text())
        (folder / scratch.MARK).unlink()
        for other, details in scratch.set_aside():
            if details == own:
                shutil.rmtree(other, ignore_errors=True)


def save(folder: Path, store: Store) -> None:
    """Move the files of a marked folder into the store."""
    details = json.loads((folder / scratch.MARK).read_text())
    if details["project"]:
        private = private_folder.PrivateFolder(folder, details["project"])
        files = private.changes((), take=True)["files"]
    else:
        files = Folder.take(folder / "out")
    if files.names:
        checkpoints.discard(store, details["key"])
        _checkpoint(store, details["key"]).save(stored_credentials.concealed(files))
    release(folder)


def salvage(store: Store, is_idle: bool) -> None:
    """Store what interrupted steps have left. `is_idle` says that no sweep uses the store."""
    scratch.root()  # This sets aside what dead processes have left on this machine.
    for folder, details in scratch.set_aside(also_in_use=is_idle):
        if details["store"] == store.uri and os.path.exists(folder):
            with suppress(FileNotFoundError):  # It was killed before it had made its folders.
                save(folder, store)
            shutil.rmtree(folder, ignore_errors=True)


def files_of(store: Store, key: str) -> Folder:
    """Return what the last unfinished attempt at the step with this key has left."""
    out, files = (
        _checkpoint(store, _key(key, is_private)).load() or Folder._of({}, (), ())
        for is_private in (False, True)
    )
    return private_folder.beside(out, files)


def _key(key: str, is_private: bool) -> str:
    return codec.digest(["unfinished", key, is_private])


def _checkpoint(store: Store, key: str) -> checkpoints.StoredCheckpoint:
    return checkpoints.StoredCheckpoint(
        store,
        key,
        number=1,
        rank=0,
        ranks=1,
        every=0,
        progress=lambda: checkpoints.Progress([], 0.0, {}),
        holds=lambda _: True,
        resumed=lambda _: None,
        saved=lambda: None,
    )
