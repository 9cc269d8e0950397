"""Serves MLflow's UI from a copy of a database that a job on another machine may be writing."""

import os
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from trialtree.errors import TrialtreeError
from trialtree.processes.own_process import kill_descendants
from trialtree.tracking.client import embedded_uri

REFRESH_SECONDS = 30


def serve(home: Path, command: list[str], environment: dict[str, str]) -> None:
    """Run MLflow's server on a copy of the home's database, and keep the copy up to date."""
    source, copied = home / "mlflow.db", None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tt-") as name:
        target = Path(name, source.name)
        if not refresh(source, target):
            raise TrialtreeError(f"can't read {source}, which may be being written. Try again.")
        print(
            f"It shows a copy that is renewed every {REFRESH_SECONDS} s, so edits are not kept.",
            flush=True,
        )
        uri = {"MLFLOW_BACKEND_STORE_URI": embedded_uri(Path(name))}
        with subprocess.Popen(command, env=environment | uri) as server:
            try:
                while server.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        server.wait(REFRESH_SECONDS)
                    changed = source.stat().st_mtime_ns
                    if changed != copied and refresh(source, target):
                        copied = changed
            finally:
                kill_descendants(os.getpid())
    raise TrialtreeError(f"MLflow's server has ended with status {server.returncode}.")


def refresh(source: Path, target: Path) -> bool:
    """Copy a database without writing to it. Return False and keep `target` if that fails."""
    try:
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect("")) as draft,  # A temporary database on the local disk.
            closing(sqlite3.connect(target, timeout=60)) as shown,
        ):
            original.backup(draft)
            if draft.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                return False
            draft.backup(shown)
    except sqlite3.DatabaseError:
        return False
    return True
