import sqlite3
import time
from contextlib import closing

import pytest

from tests.harness import command
from trialtree.commands import databases
from trialtree.commands.database_copy import refresh
from trialtree.store.leases import Lease, renew
from trialtree.store.store import Store
from trialtree.tracking.client import embedded_uri
from trialtree.tracking.sync import rebuild


def writer_on_another_machine(home):
    writers, lease = Store(home / "slurm" / "writers"), Lease("other", "n9", "boot ns 0", 1, 1)
    renew(writers, lease)
    return writers, lease


def statuses(database):
    with closing(sqlite3.connect(database)) as connection:
        return [status for (status,) in connection.execute("select status from runs")]


def test_only_a_live_writer_on_another_machine_keeps_a_command_out(tmp_path):
    writers, lease = writer_on_another_machine(tmp_path)
    with databases.writable(tmp_path) as private:
        assert private != tmp_path and private.is_dir()
    assert not private.exists()
    writers.write("leases/other.json", vars(lease) | {"renewed": time.time() - 1000})
    with databases.writable(tmp_path) as first, databases.writable(tmp_path) as second:
        assert first == second == tmp_path


@pytest.mark.slow
def test_a_sweep_that_went_on_in_a_private_database_is_caught_up(tmp_path, toy):
    def sweep(*options):
        done = command("sweep", toy, f"--home={home}", "--debug", *options)
        assert done.returncode == 0, done.stderr

    home = tmp_path / "home"
    sweep("--only=seed=1")
    writers, _ = writer_on_another_machine(home)
    before = (home / "mlflow.db").read_bytes()
    sweep()
    assert (home / "mlflow.db").read_bytes() == before
    writers.files.delete("leases/other.json")
    rebuild(Store(home / "store"), embedded_uri(home), home, print)
    assert statuses(home / "mlflow.db") == ["FINISHED"] * 5


def test_a_damaged_original_leaves_the_copy_as_it_was(tmp_path):
    original, copy = tmp_path / "a?.db", tmp_path / "copy.db"
    with closing(sqlite3.connect(original)) as connection:
        connection.execute("create table runs as select 'RUNNING' as status")
    assert refresh(original, copy)
    original.write_bytes(original.read_bytes()[:4096] + b"x" * 4096)
    assert not refresh(original, copy) and statuses(copy) == ["RUNNING"]
