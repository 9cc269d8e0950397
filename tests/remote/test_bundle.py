import json
import os
import zipfile
from pathlib import Path

import pytest

from tests.clusters import own
from trialtree.environment.origin import Origin, copy_of
from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.cluster import bundle, log_protocol
from trialtree.sites.cluster.job_spec import ORIGIN_FILE, SPEC_FILE, JobSpec


@pytest.fixture
def study(laptop):
    return own.write(laptop / "study")


def pack(study, *settings, data_dir=None):
    """Build a bundle. Return the job spec as a node reads it, and the unpacked folder."""
    packed = bundle.JobBundle(JobSpec())
    packed.add(study / "sum.yaml")
    packed.add_sweep(str(study / "sum.yaml"), None, settings)
    if data_dir:
        packed.add(data_dir)
    packed.write(archive := study.parent / "bundle.zip")
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder := study.parent / f"bundle-{packed.spec.time}")
        assert files.getinfo(SPEC_FILE).external_attr >> 16 == 0o600
    return JobSpec(**json.loads((folder / SPEC_FILE).read_text())), folder


def origin_in(folder):
    return Origin(**json.loads((folder / ORIGIN_FILE).read_text()))


def copied(folder):
    files = filter(Path.is_file, copy_of(folder).rglob("*"))
    return {str(file.relative_to(copy_of(folder))) for file in files}


def test_the_bundle_holds_what_the_sweep_names_and_nothing_else(study):
    (study / "steps").mkdir()
    (study / "steps" / "__init__.py").write_text("import helper\ndef pick(): ...")
    for name in ("steps/words.txt", "steps/.secret", "helper.py", "notes.txt", "unused.py"):
        (study / name).write_text("")
    job_spec, folder = pack(study, "config.step=steps:pick", "config.here=.", "config.root=/")
    job_spec.unpack(folder)
    assert copied(study) == {
        *("sum.yaml", "own.py", "data/numbers.txt"),
        *("steps/__init__.py", "steps/words.txt", "helper.py"),
    }
    assert job_spec.imports == [str(study)]
    for name in (
        "trialtree/api.py",
        "trainables/training/loop.py",
        "search_spaces/dmea_search.yaml",
    ):
        assert (folder / name).is_file()


def test_an_absolute_path_is_rewritten_to_the_nodes_copy(study, laptop):
    (laptop / "user" / "rows.txt").write_text("3")
    paths = ["~/rows.txt", str(study / "data"), "/only/on/the/cluster"]
    job_spec, folder = pack(study, f"config.paths={json.dumps(paths)}")
    job_spec.unpack(folder)
    rows, data, theirs = origin_in(folder).relocated({"paths": paths})["paths"]
    assert rows != str(laptop / "user" / "rows.txt") and Path(rows).read_text() == "3"
    assert Path(data) == copy_of(study / "data") and os.listdir(data) == ["numbers.txt"]
    assert theirs == paths[2]


def test_the_latest_jobs_files_win_whichever_job_unpacks_last(study):
    (study / "data" / "gone.txt").write_text("")
    earlier = pack(study, data_dir=study / "data")
    earlier[0].unpack(earlier[1])
    (study / "data" / "gone.txt").unlink()
    (study / "data" / "numbers.txt").write_text("9")
    later = pack(study, data_dir=study / "data")
    later[0].unpack(later[1])
    assert copied(study / "data") == {"numbers.txt"}
    earlier[0].unpack(earlier[1])
    assert copy_of(study / "data" / "numbers.txt").read_text() == "9"


def test_what_is_too_large_is_looked_for_at_its_own_path(study):
    with (study / "data" / "large.bin").open("wb") as file:
        file.truncate(bundle.MAX_BYTES + 1)
    job_spec, folder = pack(study, "config.model=data/large.bin")
    job_spec.unpack(folder)
    assert copied(study / "data") == {"numbers.txt"}
    assert origin_in(folder).relocated("data/large.bin") == str(study / "data" / "large.bin")


def test_a_bad_sweep_file_is_reported_before_anything_is_sent(study):
    with pytest.raises(InputError, match="seeds"):
        pack(study, "seeds=[]")


def replay(tmp_path, capsys, write):
    """Write a job's log, feed it to a reader in small chunks, and return the reader."""
    print("Ray sets the job up.")
    places = {
        name: f"/head/{name}" for name in (*log_protocol.RETURNED_FOLDERS, log_protocol.OUTPUT)
    }
    log_protocol.send("job", places=places, copies="/head/files")
    write()
    log, reader = capsys.readouterr().out, log_protocol.JobLogReader("job", tmp_path, None, print)
    for start in range(0, len(log), 7):
        reader.feed(log[start : start + 7])
    return reader


def test_a_log_gives_back_the_streams_the_files_and_the_status(tmp_path, capsys):
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / "best.yaml").write_text("folder: /head/files/home/me")

    def write():
        print('Error in /head/files/home/me/a.py: @other {"status": 0}\nhalf a line', end="")
        log_protocol.send("job", out="See /head/searches/best.yaml\n")
        log_protocol.send_file("job", "searches", theirs, theirs / "best.yaml")
        log_protocol.send("job", status=3)

    assert replay(tmp_path, capsys, write).status == 3
    out, err = capsys.readouterr()
    assert out == f"See {tmp_path}/searches/best.yaml\n"
    assert err == 'Error in /home/me/a.py: @other {"status": 0}\nhalf a line'
    assert (tmp_path / "searches" / "best.yaml").read_text() == "folder: /home/me"


def test_a_file_is_written_within_its_folder_only(tmp_path, capsys):
    with pytest.raises(TrialtreeError, match="outside"):
        replay(tmp_path, capsys, lambda: log_protocol.send("job", file=["searches", "../x", ""]))
    assert not (tmp_path / "x").exists()
