"""A command's way to a head and back, with a stand-in for Ray's job server."""

import json
import os
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from trialtree.cli import main
from trialtree.sites.cluster import connection
from trialtree.store.store import Store


class JobServer:
    """Runs a job at once, in the unpacked bundle, as another user."""

    def __init__(self, folder):
        self.folder, self.environment = folder, {"HOME": str(folder / "head")}

    def list_jobs(self):
        return []

    def submit_job(self, entrypoint, submission_id, runtime_env, metadata):
        with zipfile.ZipFile(runtime_env["working_dir"]) as files:
            files.extractall(bundle := self.folder / submission_id)
        variables = runtime_env["env_vars"] | {"PATH": os.path.dirname(sys.executable)}
        self.log = subprocess.run(
            ["/bin/sh", "-c", f"{entrypoint} 2>&1"],
            cwd=bundle,
            env=self.environment | variables,
            capture_output=True,
            text=True,
        ).stdout

    async def tail_job_logs(self, job):
        yield self.log


@pytest.fixture
def head(laptop, monkeypatch, capsys):
    server = JobServer(laptop)
    monkeypatch.setattr(connection.Connection, "_client", lambda *_: server)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([*arguments, "--address=http://127.0.0.1:1"])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    server.run = run
    return server


@pytest.mark.slow
def test_the_answer_comes_from_the_heads_store(head, laptop):
    head.environment["TRIALTREE_STORE"] = Store(laptop / "theirs").uri
    done = head.run("status", "--json")
    assert (done.status, json.loads(done.out)) == (0, {"sweeps": []})
    assert head.run("status").out == f"{laptop}/theirs holds no such sweep.\n"


@pytest.mark.slow
def test_an_error_is_in_the_jobs_log_and_is_shown_once(head):
    done = head.run("status")
    assert done.status == 2 and done.err.count("Error: there is no store") == 1
    assert "\nError: there is no store" in head.log


@pytest.mark.parametrize("command", [["compare"], ["sweep", "--code=HEAD"]])
def test_a_revision_without_a_repository_is_refused(head, command):
    done = head.run(*command, "bart_main")
    assert done.status == 2 and "not a git repository" in done.err
