"""The files of a sweep with steps reach a cluster's nodes."""

import json
import os
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest

from tests.projects import Folder
from trialtree.environment.origin import copy_of
from trialtree.sites.cluster import bundle, project_files
from trialtree.sites.cluster.job_spec import SPEC_FILE, JobSpec
from trialtree.sweep_file import schema


@pytest.fixture
def study(laptop, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 1000)
    monkeypatch.setattr(bundle, "OWN_PACKAGES", ())
    study = Folder(laptop / "study", laptop / "home")
    study.put("s.yaml", "command: python train.py")
    study.put("train.py", "")
    return study


def send(study, **fields):
    """Bundle the sweep, unpack it as a node would, and return the job spec."""
    packed = bundle.JobBundle(JobSpec(**fields))
    packed.add_sweep(str(study.path / "s.yaml"), None, [])
    packed.write(archive := study.path.parent / "bundle.zip")
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder := study.path.parent / f"bundle-{packed.spec.time}")
    spec = JobSpec.from_json((folder / SPEC_FILE).read_text(), packed.key)
    spec.unpack(folder)
    spec.origin = packed.origin
    return spec


def copied(study):
    copy = copy_of(study.path)
    return {str(file.relative_to(copy)) for file in project_files.walk(copy)}


def test_the_whole_folder_is_sent_except_for_outputs_and_hidden_files(study):
    sent = {"helper.py", "conf/model/a.yaml", "data/rows.txt"}
    for name in (*sent, ".env", ".root", "wandb/run/log", "h/store/sweeps/a.json"):
        study.put(name, "")
    study.put("s.yaml", "command: {run: python train.py, depends_on: .root}")
    send(study)
    assert copied(study) == {"s.yaml", "train.py", *sent}
    assert [path.name for path in copy_of(study.path).glob(".*")] == [".root"]
    (study.path / "helper.py").unlink()
    send(study)
    assert "helper.py" not in copied(study)


def test_credentials_reach_the_node_but_not_the_bundle(study, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    files = {
        "s.yaml": "command: {run: python train.py, env: {HF_TOKEN: madeupword}}",
        "secrets.json": '{"key": "madeup_000001"}',
        "keys.sh": "export X_API_KEY=madeup_2",
    }
    for name, text in files.items():
        study.put(name, text)
    (study.path / "keys.sh").chmod(0o755)
    assert send(study, environment={"HF_TOKEN": "madeup_3"}).environment["HF_TOKEN"] == "madeup_3"
    with zipfile.ZipFile(study.path.parent / "bundle.zip") as archive:
        assert not [name for name in archive.namelist() if b"madeup" in archive.read(name)]
    assert {name: copy_of(study.path / name).read_text() for name in files} == files
    assert copy_of(study.path / "keys.sh").stat().st_mode & 0o777 == 0o700


def test_what_does_not_fit_is_linked_and_never_changed(study):
    for name in ("data/large", "src/pack/large"):
        study.put(name, "x" * 1001)
    study.put("src/pack/__init__.py", "")
    study.put("data/small", "1")
    spec, copy = send(study), copy_of(study.path)
    too_large = sorted(spec.origin.oversized_paths)
    assert too_large == [
        f"{study.path}/data",
        f"{study.path}/src/pack/large",
    ]
    assert (copy / "data").resolve() == study.path / "data"
    assert (copy / "src/pack/large").is_symlink()
    assert (copy / "src/pack/__init__.py").resolve() == copy / "src/pack/__init__.py"

    before = (study.path / "data/small").stat()
    study.put("s.yaml", "command: python train.py data/small")
    send(study)
    assert not (copy / "data/small").is_symlink() and (copy / "data/large").is_symlink()
    assert (study.path / "data/small").stat().st_ino == before.st_ino


def test_an_environment_stays_where_it_is_and_absolute_paths_are_rewritten(study, laptop):
    venv.create(study.path / ".venv", symlinks=True)
    (laptop / "rows").write_text("3")
    steps = {
        "a": f".venv/bin/python train.py --rows={laptop}/rows",
        "b": f"/bin/cat {laptop}/rows",
    }
    study.put("s.yaml", json.dumps({"steps": steps}))
    spec, rows = send(study), copy_of(laptop / "rows")
    moved = schema.load(str(study.path / "s.yaml"), "demo").spec.with_paths(spec.origin.relocated)
    assert moved.steps["a"].run == (".venv/bin/python", "train.py", f"--rows={rows}")
    assert moved.steps["b"].run == ("/bin/cat", str(rows)) and rows.read_text() == "3"
    command = [copy_of(study.path) / ".venv/bin/python", "-c", "import sys; print(sys.prefix)"]
    prefix = subprocess.check_output(command, text=True).strip()
    assert Path(prefix).resolve() == study.path / ".venv"
