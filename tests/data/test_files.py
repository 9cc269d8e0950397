"""Locating, downloading and verifying data files."""

import gzip
import hashlib
import io
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from trainables.data import files
from trainables.data.files import DataFile
from trialtree import InputError, Setup


def digest(data):
    return hashlib.sha256(data).hexdigest()


PINNED = DataFile("x/a.txt", "https://data.invalid/v1/a.txt", digest(b"alpha"))
UNPINNED = DataFile("x/b.txt", "https://data.invalid/v1/b.txt")


@pytest.fixture
def home(tmp_path):
    return Setup(home=tmp_path)


def downloaded_files(setup):
    paths = (setup.home / "data").rglob("*")
    return sorted(path.name for path in paths if path.is_file() and path.name != ".lock")


def test_a_data_folder_is_read_only_and_one_error_lists_all_missing_files(local, mirror):
    with pytest.raises(InputError) as error:
        files.locate([PINNED, UNPINNED], local)
    for file in (PINNED, UNPINNED):
        assert f"{file.path}, from {file.url}" in str(error.value)
    assert not mirror.requests and not list(local.data_dir.iterdir()) and not local.home.exists()


def test_a_data_folder_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        files.locate([PINNED], Setup(home=tmp_path, data_dir=tmp_path / "nowhere"))


def test_a_gzipped_file_is_found_and_has_the_plain_checksum(local, write):
    path = write("x/a.txt.gz", gzip.compress(b"alpha"))
    assert files.locate([PINNED], local) == [path]
    assert files.sha256(path) == PINNED.sha256


def test_a_truncated_gzip_file_is_named(write):
    with pytest.raises(InputError, match=r"Cannot read .*a\.gz"):
        files.sha256(write("a.gz", gzip.compress(b"alpha")[:-6]))


def test_a_file_is_downloaded_once_with_progress_on_stderr(home, mirror, capsys):
    mirror.bodies["/v1/a.txt"] = b"alpha"
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: files.locate([PINNED], home), range(3)))
    assert [path.read_bytes() for (path,) in found] == [b"alpha"] * 3
    assert mirror.requests == ["/v1/a.txt"]
    out, err = capsys.readouterr()
    assert out == "" and "x/a.txt" in err and "100%" in err


@pytest.mark.parametrize(
    ("file", "body", "cut", "cause"),
    [
        (PINNED, None, None, "HTTP 404"),
        (PINNED, b"other", None, "wrong checksum"),
        (UNPINNED, b"alpha", 2, "ended after 2 of 5 bytes"),
        (DataFile("m", UNPINNED.url, member="m"), b"<html>", None, "not an intact zip or tar"),
    ],
)
def test_a_failed_download_names_its_cause_and_leaves_nothing(
    home, mirror, file, body, cut, cause
):
    mirror.bodies, mirror.cut = dict.fromkeys(["/v1/a.txt", "/v1/b.txt"], body), cut
    with pytest.raises(InputError, match=cause):
        files.locate([file], home)
    assert downloaded_files(home) == []


@pytest.mark.parametrize("file", [PINNED, UNPINNED])
def test_a_download_that_was_altered_later_is_refused(home, mirror, file):
    mirror.bodies = dict.fromkeys(["/v1/a.txt", "/v1/b.txt"], b"alpha")
    files.locate([file], home)[0].write_bytes(b"altered")
    with pytest.raises(InputError, match="fails its checksum"):
        files.locate([file], home)


def test_a_second_download_must_equal_the_first(home, mirror):
    mirror.bodies["/v1/b.txt"] = b"first"
    files.locate([UNPINNED], home)[0].unlink()
    mirror.bodies["/v1/b.txt"] = b"second"
    with pytest.raises(InputError, match=f"was {digest(b'first')} at the first download"):
        files.locate([UNPINNED], home)


def archive(kind, members):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w") as zipped:
            for name, body in members.items():
                zipped.writestr(name, body)
    else:
        with tarfile.open(fileobj=data, mode="w:bz2") as tar:
            for name, body in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(body)
                tar.addfile(info, io.BytesIO(body))
    return data.getvalue()


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_is_fetched_once_for_all_its_members(home, mirror, kind):
    body = mirror.bodies["/all"] = archive(kind, {"d/a": b"1", "d/b": b"2", "d/unused": b"3"})
    a, b, c = (DataFile(n, "https://data.invalid/all", digest(body), f"d/{n}") for n in "abc")
    assert [path.read_bytes() for path in files.locate([a, b], home)] == [b"1", b"2"]
    assert mirror.requests == ["/all"]
    with pytest.raises(InputError, match="does not contain d/c"):
        files.locate([c], home)
    assert downloaded_files(home) == ["a", "a.sha256", "b", "b.sha256"]
