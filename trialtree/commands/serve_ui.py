"""Serving MLflow's UI on the loopback interface, for `trialtree ui`."""

import os
import sys
from pathlib import Path

from trialtree import sites
from trialtree.commands import database_copy, databases
from trialtree.commands.requests import Answer, UiRequest
from trialtree.core.redaction import without_password
from trialtree.environment import home_folder, ports
from trialtree.errors import InputError
from trialtree.report import mlflow_links
from trialtree.store.leases import live_leases
from trialtree.store.records import SweepRecord
from trialtree.store.store import Store
from trialtree.tracking.client import chosen_uri, with_driver
from trialtree.tracking.sync import rebuild


def ui(request: UiRequest) -> Answer:
    """Bring MLflow up to date with the store, then replace this process with its server.

    If the tracking URI is already a server, print its address and return instead. In a home that
    SLURM jobs share, the server gets a copy of the database.
    """
    home = request.home.expanduser().resolve()
    tracking_uri, port = request.tracking_uri, request.port
    uri = chosen_uri(tracking_uri, home)
    latest = None
    if request.store or (home / "store").exists():
        store = request.open_store()
        with databases.claimed(home) as writer:
            if writer:
                print(f"A command on {writer} is writing the databases, so nothing is added now.")
            else:
                _restore(store, home, uri)
        tracked = (s for s in store.sweeps() if s.text and s.mlflow.get("parent"))
        latest = next(tracked, None)
    if tracking_uri and tracking_uri.startswith(("http://", "https://")):
        print(f"The runs are at {without_password(tracking_uri)}")
        _print_link(latest, without_password(tracking_uri))
        return Answer()
    if not tracking_uri and not (home / "mlflow.db").exists():
        raise InputError(f"{home} holds no runs. Run a sweep first, or give another --home.")
    ports.remember_ui(home, ports.free_port(port))
    print(f"MLflow will be at http://127.0.0.1:{port} in a moment. Ctrl-C stops it.", flush=True)
    _print_link(latest, f"http://127.0.0.1:{port}")
    environment = os.environ | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",  # Otherwise the server fetches a list of models.
        "DOCKER_HOST": "disabled://",  # Otherwise it looks for containers to remove.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # The URI may hold a password, and every user of the machine can read a command line.
        "MLFLOW_BACKEND_STORE_URI": with_driver(uri),
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--workers", "1"]
    command += ["--artifacts-destination", str(home / "mlartifacts")]
    if not tracking_uri and sites.current().is_shared(home):
        database_copy.serve(home, command, environment)
        return Answer()
    os.execve(sys.executable, command, environment)


def _print_link(sweep: SweepRecord | None, server: str) -> None:
    if sweep:
        link = f"{server.rstrip('/')}/{mlflow_links.report_of(sweep)}"
        print(f"The table of {sweep.name}: {link}", flush=True)


def _restore(store: Store, home: Path, uri: str) -> None:
    """Rebuild the MLflow runs and Optuna studies that are in the store but not the databases."""
    home_folder.writable(home)
    rebuild(store, uri, home, lambda text: print(text, flush=True))
    # A job may have searched with a private database. A running search looks after its own study.
    may_lack = sites.current().is_shared(home) and not live_leases(store)
    if (may_lack or not (home / "optuna.db").exists()) and any(store.files.list("studies")):
        from trialtree.search import study_backup
        from trialtree.search.study import open_storage

        study_backup.restore(store, open_storage(home))
