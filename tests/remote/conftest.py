import os
import sys
import tempfile
from unittest import mock

import pytest


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    """A machine with a home and a temporary folder of its own, and no sign of any cluster."""
    for name in ("user", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, HOME=str(tmp_path / "user"), TRIALTREE_LOCAL=""):
        yield tmp_path
