import io
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.harness import ROOT

RELEASES = ("426747c", "c469047")
"""The commit of each release. Add one whenever main is released."""


@dataclass
class Release:
    """The code of a release, in a folder of its own."""

    code: Path

    def run(self, script, *arguments, cwd):
        """Run a script of this folder under the release's code, and return what it prints."""
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(script), *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": str(self.code)},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """Returns the release with a given commit."""

    @cache
    def unpack(commit):
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"needs the commit {commit}: use a clone with its full history")
        code = tmp_path_factory.mktemp("release")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(code, filter="data")
        return Release(code)

    return unpack


@pytest.fixture(scope="session", params=RELEASES)
def release(request, unpacked):
    return unpacked(request.param)


@pytest.fixture(scope="session")
def first_release(unpacked):
    return unpacked(RELEASES[0])
