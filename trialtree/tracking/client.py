"""Writes a stored sweep to MLflow, as one parent run with a child run for each trial.

Only a sweep's main process writes. Processes that run the same sweep take turns.
"""

import json
import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from trialtree.core.imports import quick_imports
from trialtree.core.redaction import without_password
from trialtree.core.trial import Trial, label
from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.report import mlflow_links
from trialtree.report.formats import markdown
from trialtree.store.records import MetricPoint, SweepRecord, TrialRecord
from trialtree.store.store import Store
from trialtree.sweep_file.templates import flattened
from trialtree.sweep_file.titles import profile_of, title_of
from trialtree.tracking import relocation, saved_views
from trialtree.tracking.log_files import LogFiles
from trialtree.tracking.names import Names, valid_name

SWEEP, TRIAL, VERSION = "trialtree.sweep", "trialtree.trial", "trialtree.version"
STATUS, CONCLUDED = "trialtree.status", "trialtree.concluded"
RENAMED = "trialtree.renamed"
NOTE = "mlflow.note.content"
MAX_VALUE_LENGTH = 5000
DATABASE, LOCK = "mlflow.db", "mlflow.lock"


def embedded_uri(home: Path) -> str:
    """Return the URI of the SQLite database that MLflow uses by default in this home."""
    return home_folder.sqlite_uri(home / DATABASE)


def chosen_uri(given: str | None, home: Path) -> str:
    """Return the tracking URI that a user gave, or the default. Refuse one that can't work."""
    if given and given.startswith("databricks"):
        raise InputError(
            "Databricks can't be the tracking server, because it needs a workspace path as each "
            "experiment's name. Unset MLFLOW_TRACKING_URI to track in the home, or give another "
            "MLflow server or a database with --tracking-uri."
        )
    return given or embedded_uri(home)


def with_driver(uri: str) -> str:
    """Select pg8000 in a PostgreSQL URI, because SQLAlchemy's default driver isn't installed."""
    return re.sub(r"^postgres(ql)?://", "postgresql+pg8000://", uri)


def connect(uri: str, home: Path) -> Any:
    """Return an `MlflowClient` for `uri`, with telemetry off and short timeouts.

    An SQLite database is first corrected for any move of the home.
    """
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # URLs may hold a password.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    with quick_imports():
        from mlflow import MlflowClient
        from sqlalchemy import make_url

    # Without the lock, two first starts race to create the tables.
    with FileLock(home / LOCK), quick_imports():
        if uri == embedded_uri(home) and not (home / DATABASE).exists():
            _create_database(home / DATABASE)
        client = MlflowClient(with_driver(uri))
        if uri.startswith("sqlite:///") and (file := Path(make_url(uri).database or "")).is_file():
            relocation.follow_home(file, home)
        return client


def _create_database(file: Path) -> None:
    """Make an empty database appear whole. MLflow can't open one whose creation was cut off."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory() as folder:
        MlflowClient(embedded_uri(Path(folder)))
        (partial_copy := file.with_suffix(".new")).unlink(missing_ok=True)
        with closing(sqlite3.connect(Path(folder, DATABASE))) as database:
            database.execute("VACUUM INTO ?", [str(partial_copy)])
    partial_copy.replace(file)


def experiment_of(client: Any, name: str, uri: str, home: Path) -> str:
    """Return the id of the experiment with this name, after creating it if need be."""
    if (experiment := client.get_experiment_by_name(name)) is None:
        is_server = uri.startswith(("http://", "https://"))
        artifacts = None if is_server else (home / relocation.FOLDER).as_uri()
        return str(client.create_experiment(name, artifacts))
    if experiment.lifecycle_stage == "deleted":
        raise ValueError(
            f"its experiment {name} is deleted; restore it, or purge it with mlflow gc"
        )
    return str(experiment.experiment_id)


class Tracker:
    """The MLflow runs of one sweep.

    Runs are found by their tags, so a resumed sweep continues its earlier runs.
    """

    def __init__(self, uri: str, home: Path, sweep: SweepRecord, store: Store) -> None:
        """Call `connect` and then `open` before working with runs."""
        self.uri, self._sweep, self._store, self._lock = uri, sweep, store, home / LOCK
        self._runs: dict[str | None, Any] = {}
        self._sent: dict[str, set[tuple[str, int, str]]] = {}
        self._metric_names, self._log_files = Names(), LogFiles(store)
        self._home, self._experiment, self._parent = home, "", ""

    @property
    def is_connected(self) -> bool:
        """Whether `connect` has succeeded."""
        return bool(self._experiment)

    def connect(self) -> None:
        """Connect to MLflow if that has not happened yet, or raise `InputError`."""
        if self.is_connected:
            return
        uri, home = self.uri, self._home
        try:
            self._client = connect(uri, home)
            with FileLock(self._lock):
                self._experiment = experiment_of(self._client, self._sweep.name, uri, home)
        except Exception as error:
            cause = without_password(str(error)).strip().splitlines()[0][:300]
            text = f"can't use MLflow at {uri}: {cause}"
            if uri == embedded_uri(home):
                text += " If the database is damaged, move it away, and it will be rebuilt."
            raise InputError(without_password(text)) from None

    @property
    def place(self) -> dict[str, str]:
        """The tracking URI without its password, the experiment's id and the parent run's id.

        `views` says that the experiment has saved views, which earlier releases did not write.
        """
        uri = without_password(self.uri)
        return {
            "uri": uri,
            "experiment": self._experiment,
            "parent": self._parent,
            "views": "true",
        }

    @property
    def concluded(self) -> bool:
        """Whether MLflow has the sweep's parent run, complete with its results table.

        It does not count if the sweep has since gone on with another tracking URI.
        """
        query = f"tags.`{SWEEP}` = '{self._sweep.id}' and tags.`{CONCLUDED}` = 'true'"
        runs = self._client.search_runs([self._experiment], query, max_results=1)
        is_latest = self._sweep.mlflow.get("uri") == without_password(self.uri)
        return any(
            is_latest or (run.info.end_time or 0) >= self._sweep.time * 1000 for run in runs
        )

    def open(self) -> None:
        """Load the sweep's runs from MLflow, and create or reopen the parent run.

        Call it again after an error, or after another process has written to the runs.
        """
        with FileLock(self._lock):
            self._experiment = experiment_of(self._client, self._sweep.name, self.uri, self._home)
        self._runs = {run.data.tags.get(TRIAL): run for run in self._search()}
        self._sent = {}
        self._parent = self._open_parent()

    def run_id(self, trial: Trial) -> str | None:
        """Return the id of the run of this version of the trial, or None if there is none."""
        run = self._runs.get(trial.id)
        return run.info.run_id if run and run.data.tags[VERSION] == trial.version else None

    def start(self, trial: Trial) -> str:
        """Create or reopen the trial's run, and return its id."""
        run_id = self.run_id(trial)
        if run_id is None:
            run_id = self._create(trial)
        elif trial.id not in self._sent:
            self._client.update_run(run_id, "RUNNING")
            if STATUS in self._runs[trial.id].data.tags:
                self._client.delete_tag(run_id, STATUS)
            self._runs[trial.id] = self._client.get_run(run_id)
            self._log_settings(run_id, trial)
            self._sent[trial.id] = {
                (metric.key, metric.step, repr(metric.value))
                for name in self._runs[trial.id].data.metrics
                for metric in self._client.get_metric_history(run_id, name)
            }
        return run_id

    def log(self, trial: Trial, points: Sequence[MetricPoint]) -> None:
        """Send the metric points that the trial's run doesn't have yet, unless it is FINISHED."""
        from mlflow.entities import Metric

        if self.run_id(trial) and self._runs[trial.id].info.status == "FINISHED":
            return
        run_id, sent = self.start(trial), self._sent[trial.id]
        new = {(self._metric_names[p.name], p.step, repr(p.value)): p for p in points}
        metrics = [
            Metric(key[0], p.value, int(p.time * 1000), p.step)
            for key, p in new.items()
            if key not in sent
        ]
        if metrics:
            self._client.log_batch(run_id, metrics=metrics)
            sent.update(new)

    def end(self, trial: Trial, record: TrialRecord) -> None:
        """Write a trial's record to its run, and end the run.

        The status is written last, so a FINISHED run is always complete.
        """
        if self.run_id(trial):
            run = self._runs[trial.id]
            pruned = (run.info.status, run.data.tags.get(STATUS)) == ("KILLED", "pruned")
            if run.info.status == "FINISHED" or (pruned and record.status == "pruned"):
                return
        last_step = {
            point.name: point.step for point in sorted(record.points, key=lambda p: p.step)
        }
        results = [
            MetricPoint(name, last_step.get(name, 0), value, time.time())
            for name, value in record.metrics.items()
            if value is not None
        ]
        if record.stages and saved_views.COST not in record.metrics:
            seconds = sum({use.key: use.seconds for use in record.stages}.values())
            results.append(MetricPoint(saved_views.COST, 0, round(seconds, 2), time.time()))
        self.log(trial, record.points)
        self._metric_names.reserve(record.metrics)
        self.log(trial, results)
        run_id = self.start(trial)
        names = {self._metric_names[name]: name for name in (*last_step, *record.metrics)}
        if renamed := {shown: name for shown, name in names.items() if shown != name}:
            self._client.set_tag(run_id, RENAMED, json.dumps(renamed)[:MAX_VALUE_LENGTH])
        files = {name: self._store.blob(blob).read() for name, blob in record.artifacts.items()}
        files["config.json"] = json.dumps(record.config, indent=2).encode()
        stages = [use._asdict() for use in record.stages]
        files["stages.json"] = json.dumps(stages, indent=2).encode()
        self._upload(run_id, files, partial(self._log_files.write, trial, record))
        if record.gpus:
            self._client.set_tag(run_id, "gpus", "; ".join(record.gpus))
        if record.error:
            self._client.set_tag(run_id, "error", record.error[-MAX_VALUE_LENGTH:])
        elif "error" in self._runs[trial.id].data.tags:
            self._client.delete_tag(run_id, "error")
        self._client.set_tag(run_id, STATUS, record.status)
        # MLflow has no status for a pruned run, so only the tag shows it was not interrupted.
        status = "KILLED" if record.status == "pruned" else record.status.upper()
        self._client.set_terminated(run_id, status)
        self._runs[trial.id] = self._client.get_run(run_id)
        del self._sent[trial.id]

    def close(self, status: str) -> None:
        """Upload the sweep's table and files to the parent run, and end it with `status`."""
        table = self._sweep.text
        files = {name: self._store.blob(blob).read() for name, blob in self._sweep.files.items()}
        write_log = partial(self._log_files.write_sweep, self._sweep)
        self._upload(self._parent, files | {"table.md": table.encode()}, write_log)
        links = self._add_links("report.html" if "report.html" in files else "table.md")
        self._client.set_tag(self._parent, NOTE, mlflow_links.run_description(table, links))
        self._client.set_tag(self._parent, CONCLUDED, "true")
        self._client.set_terminated(self._parent, status)

    def abandon(self) -> None:
        """Mark all the sweep's RUNNING runs as KILLED, including those of a killed command."""
        for run in list(self._search(" and attributes.status = 'RUNNING'")):
            self._client.set_terminated(run.info.run_id, "KILLED")

    def _add_links(self, report: str) -> str:
        """Link the experiment's page to the report and views of the trials. Return the links."""
        sweep, experiment = self._sweep, self._experiment
        for key, view in saved_views.of(sweep, self._store, self._metric_names, SWEEP).items():
            self._client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{key}", view)
        links = mlflow_links.links(
            markdown.escape(self._title), experiment, self._parent, report, sweep.id
        )
        old = self._client.get_experiment(experiment).tags.get(NOTE, "")
        description = mlflow_links.experiment_description(old, links, self._parent)
        self._client.set_experiment_tag(experiment, NOTE, description)
        return links

    @property
    def _title(self) -> str:
        return title_of(self._sweep, "" if self._sweep.share else "no sharing")

    @property
    def _sweep_tags(self) -> dict[str, str]:
        profile = profile_of(self._sweep)
        return {SWEEP: self._sweep.id} | ({"profile": profile} if profile else {})

    def _open_parent(self) -> str:
        if parent := self._runs.pop(None, None):
            self._client.update_run(parent.info.run_id, "RUNNING", self._title)
            return str(parent.info.run_id)
        sweep = self._sweep
        name, tags = self._title, self._sweep_tags
        run_id = self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
        runs = {key: v for key in ("trainable", "steps", "command") if (v := sweep.spec.get(key))}
        self._log_params(run_id, runs | sweep.spec.get("config", {}))
        return str(run_id)

    def _search(self, condition: str = "") -> Iterator[Any]:
        query, token = f"tags.`{SWEEP}` = '{self._sweep.id}'{condition}", None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _create(self, trial: Trial) -> str:
        """Create the trial's run, hiding any run of another version of the trial."""
        if outdated := self._runs.pop(trial.id, None):
            # Deleting only hides a run: the UI shows it under "Deleted", and can restore it.
            self._client.set_tag(outdated.info.run_id, "trialtree.superseded_by", trial.version)
            if outdated.info.status == "RUNNING":
                self._client.set_terminated(outdated.info.run_id, "KILLED")
            self._client.delete_run(outdated.info.run_id)
        record = self._store.finished_trial(trial.id, trial.version)
        provenance = (record or trial).provenance
        axes = {axis: label(value) for axis, value in trial.axes.items()}
        tags = {valid_name(key): value for key, value in (provenance | axes).items()} | {
            **self._sweep_tags,
            TRIAL: trial.id,
            VERSION: trial.version,
            "mlflow.parentRunId": self._parent,
            "mlflow.source.git.commit": provenance["commit"],
            NOTE: "\n\n".join(self._sweep.notes)[:MAX_VALUE_LENGTH],
        }
        run = self._client.create_run(self._experiment, tags=tags, run_name=trial.name)
        self._runs[trial.id] = run
        self._log_settings(run.info.run_id, trial)
        self._sent[trial.id] = set()
        return str(run.info.run_id)

    def _log_settings(self, run_id: str, trial: Trial) -> None:
        axes = {axis: label(value) for axis, value in trial.axes.items()}
        resources = dict(self._sweep.resources)
        # A trial may resume after the GPU models have changed, and a parameter can't be changed.
        if device := self._runs[trial.id].data.params.get("resources.device"):
            resources["device"] = device
        self._log_params(run_id, {**trial.config, **axes, "resources": resources})

    def _log_params(self, run_id: str, values: dict[str, Any]) -> None:
        from mlflow.entities import Param

        flat, names = {key: v for key, v in flattened(values) if v != {}}, Names()
        names.reserve(flat)
        params = []
        for key, value in flat.items():
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            params.append(Param(names[key], text[:MAX_VALUE_LENGTH]))
        self._client.log_batch(run_id, params=params)

    def _upload(
        self, run_id: str, files: dict[str, bytes], write_logs: Callable[[Path], None]
    ) -> None:
        with tempfile.TemporaryDirectory() as folder:
            write_logs(Path(folder, "logs"))
            for name, data in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            self._client.log_artifacts(run_id, folder)
