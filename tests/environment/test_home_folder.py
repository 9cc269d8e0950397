import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.harness import command
from trialtree.search.study import open_storage
from trialtree.tracking.client import connect, embedded_uri

AS_A_USER = ["setpriv", "--bounding-set", "-dac_override"] if os.getuid() == 0 else []


@pytest.mark.slow
def test_the_databases_and_artifacts_lie_in_a_home_whose_path_looks_like_a_uri(tmp_path):
    (old := tmp_path / "why? 100%41 #1").mkdir()
    client = connect(embedded_uri(old), old)
    run = client.create_run(client.create_experiment("e", (old / "mlartifacts").as_uri()))
    client.log_text(run.info.run_id, "text", "a.txt")
    open_storage(old)
    assert list(tmp_path.iterdir()) == [old] and (old / "optuna.db").exists()
    new = old.rename(tmp_path / "moved?")
    artifacts = connect(embedded_uri(new), new).list_artifacts(run.info.run_id)
    assert [file.path for file in artifacts] == ["a.txt"]
    with closing(sqlite3.connect(new / "mlflow.db")) as database:
        assert database.execute("SELECT run_uuid FROM runs").fetchall() == [(run.info.run_id,)]


@pytest.mark.slow
def test_a_read_only_home_is_refused_by_commands_that_write_and_can_still_be_read(project):
    if AS_A_USER and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be bound by permissions")
    project.write("def go(seed): return seed").sweep()
    subprocess.run(["chmod", "-R", "a-w", project.home], check=True)
    for arguments in (["sweep", project.path / "s.yaml"], ["ui"]):
        done = command(*arguments, "--home", project.home, prefix=AS_A_USER)
        assert done.returncode == 2 and "Traceback" not in done.stderr
        assert f"can't write to {project.home}: Permission denied" in done.stderr
    assert command("status", "--home", project.home, prefix=AS_A_USER).returncode == 0
