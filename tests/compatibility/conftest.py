import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.end_to_end.terminal import MODELS, Terminal
from trialtree.store.store import Store

HOMES = Path(__file__).with_name("homes")
LAST = "c469047"


def unpacked(commit, folder):
    """Unpack what `store_release.py` packed: a project with its home, and what a user copied."""
    with tarfile.open(HOMES / f"{commit}.tar.xz") as files:
        files.extractall(folder, filter="data")
    return SimpleNamespace(
        **json.loads((folder / "release.json").read_text()),
        project=folder / "project",
        home=folder / "project/.trialtree",
        copied=folder / "copied",
        run=Terminal(folder / "project", {}, MODELS),
    )


@pytest.fixture(scope="module", params=sorted(path.name[:7] for path in HOMES.iterdir()))
def old(request, tmp_path_factory):
    """Each release in turn."""
    release = unpacked(request.param, tmp_path_factory.mktemp("release"))
    yield release
    assert not Store(release.home / "store").damaged()


@pytest.fixture(scope="module")
def last(tmp_path_factory):
    """The last release."""
    return unpacked(LAST, tmp_path_factory.mktemp("release"))
