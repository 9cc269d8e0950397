"""A library counts by its version, whatever else has its name."""

from importlib import metadata

import pytest

from trialtree.reuse import installed


@pytest.mark.parametrize("path", ["numpy", "numpy/train.csv"], ids=["command", "data"])
def test_a_namesake_earlier_on_the_path_does_not_hide_the_version(tmp_path, monkeypatch, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("Not the library.")
    monkeypatch.syspath_prepend(tmp_path)
    assert installed.version("numpy") == metadata.version("numpy")


def test_a_library_without_metadata_counts_by_its_files(tmp_path):
    name, versions = f"loose.py in {tmp_path}", set()
    for text in ("x = 1", "x = 22"):
        (tmp_path / "loose.py").write_text(text)
        versions.add(installed.version(name))
    assert len(versions | {installed.version(f"absent in {tmp_path}")}) == 3
