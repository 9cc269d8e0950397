import importlib
import inspect
import sys

import pytest

from trialtree.planning import code_snapshot
from trialtree.planning.code_snapshot import CodeSnapshot

FILES = {
    "__init__.py": "from study import other, work\n",
    "work.py": '"""Doc."""\nimport os\n\ndef f():\n    from . import loss\n    return loss.g()\n',
    "loss.py": "from study.deep.constants import X\n\ndef g():\n    import yaml\n    return X\n",
    "other.py": "Y = 1\n",
    "deep/constants.py": "X = 1\n",
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "study" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "study" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield tmp_path / "study"
    for name in [name for name in sys.modules if name.partition(".")[0] == "study"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("work.py", "import os", "import os  # Why.\n\n", False),
        ("work.py", "Doc.", "Other words.", False),
        ("loss.py", "def g():\n", 'def g( ):\n    """New."""\n', False),
        ("other.py", "1", "2", False),
        ("__init__.py", "other, ", "", False),
        ("work.py", "loss.g()", "loss.g() + 1", True),
        ("loss.py", "return X", "return -X", True),
        ("deep/constants.py", "1", "2", True),
    ],
)
def test_only_edits_that_can_change_a_stage_change_its_fingerprint(study, file, old, new, changes):
    before = CodeSnapshot("study").fingerprint("study.work")
    assert old in FILES[file]
    (study / file).write_text(FILES[file].replace(old, new))
    assert (CodeSnapshot("study").fingerprint("study.work") != before) == changes


def test_library_versions_count_where_they_are_imported(study, monkeypatch):
    before = CodeSnapshot("study")
    assert list(before.libraries("study.work")) == ["PyYAML"]
    fingerprints = before.fingerprint("study.work"), before.fingerprint("study.other")
    monkeypatch.setattr(code_snapshot.importlib.metadata, "version", lambda name: "99")
    assert CodeSnapshot("study").fingerprint("study.work") != fingerprints[0]
    assert CodeSnapshot("study").fingerprint("study.other") == fingerprints[1]


def test_an_installed_snapshot_runs_the_text_that_was_hashed(study):
    snapshot = CodeSnapshot("study")
    (study / "deep/constants.py").write_text("X = 2\n")
    (study / "work.py").write_text("")
    snapshot.install()
    function = importlib.import_module("study.work").f
    assert function() == 1 and "return loss.g()" in inspect.getsource(function)


def test_a_library_of_another_environment_is_not_a_project_module(tmp_path, monkeypatch):
    site_packages = tmp_path / "other/site-packages"
    site_packages.mkdir(parents=True)
    (site_packages / "borrowed.py").write_text("")
    (tmp_path / "borrower.py").write_text("import borrowed")
    for folder in (tmp_path, site_packages):
        monkeypatch.syspath_prepend(folder)
    assert list(CodeSnapshot("borrower").texts()) == ["borrower"]
