"""Starts trialtree's services on a cluster's head node.

`ray up` runs `python -m trialtree.remote.services PORT`. It creates the store and MLflow's tables,
and leaves the MLflow server running on loopback.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from trialtree.core.redaction import without_password
from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.cluster import head_node
from trialtree.store.store import Store
from trialtree.tracking.client import chosen_uri, connect


def start(port: str) -> None:
    """Create the store and MLflow's tables, and start or restart the MLflow server on `port`."""
    home = head_node.home()
    (home / "logs").mkdir(parents=True, exist_ok=True)
    store = Store(head_node.store())
    uri = chosen_uri(os.environ.get("MLFLOW_TRACKING_URI"), home)
    _create_tables(uri, home)
    pid_file = home / "mlflow.pid"
    _stop_old_server(pid_file)
    settings = {"TRIALTREE_STORE": store.uri, "MLFLOW_TRACKING_URI": uri}
    with (home / "logs" / "mlflow.log").open("ab") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "trialtree", "ui", "--local", f"--home={home}", "--port", port],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    pid_file.write_text(_identity(psutil.Process(server.pid)))
    print(f"trialtree's store is {store.uri}, and MLflow's is {without_password(uri)}.")


def _create_tables(uri: str, home: Path) -> None:
    """Create MLflow's tables now, so that the server and the first sweep don't race to do it."""
    try:
        connect(uri, home).search_experiments(max_results=1)
    except Exception as error:
        cause = str(error).strip().splitlines()[0][:300]
        raise InputError(without_password(f"can't use MLflow at {uri}: {cause}")) from None


def _stop_old_server(pid_file: Path) -> None:
    """Stop the server of an earlier `ray up`, which may have had different settings."""
    with suppress(FileNotFoundError, ValueError, ProcessLookupError, psutil.Error):
        server = psutil.Process(int(pid_file.read_text().partition(" ")[0]))
        if _identity(server) == pid_file.read_text():
            processes = [server, *server.children(recursive=True)]
            os.killpg(server.pid, signal.SIGTERM)
            psutil.wait_procs(processes, timeout=30)


def _identity(process: psutil.Process) -> str:
    """Return the process's id and start time, which a later process with that id doesn't share."""
    return f"{process.pid} {process.create_time():.0f}"


if __name__ == "__main__":
    try:
        start(sys.argv[1])
    except TrialtreeError as error:
        sys.exit(f"Error: {error}")
