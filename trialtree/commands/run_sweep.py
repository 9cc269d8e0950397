"""Running the trials of a plan that are not stored yet, and collecting their results."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from trialtree.commands.progress import SweepState
from trialtree.commands.rounds import Rounds
from trialtree.commands.session import Session
from trialtree.core.redaction import without_password
from trialtree.core.trial import Trial
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.manifest import Manifest
from trialtree.planning.plan import Plan
from trialtree.report import artifacts, build, reliability
from trialtree.report.document import Block
from trialtree.report.formats import markdown
from trialtree.report.results import Results
from trialtree.report.stats.claims import judge
from trialtree.report.stats.further_seeds import Advice, advice
from trialtree.store.leases import renew
from trialtree.store.records import TrialRecord
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.titles import profile_of
from trialtree.tracking.client import Tracker, embedded_uri
from trialtree.tracking.sync import MlflowSync

Show = Callable[[list[Block]], None]
"""A function that prints the results."""


@dataclass
class Outcome:
    """The results of running a sweep."""

    summary: dict[str, Any]
    """The object that `--json` prints."""
    errors: dict[str, str]
    """The cause of each failure in one line, by the trial's name."""
    records: list[TrialRecord]
    """The records of this command's trials."""
    stored: StoredSweep
    """The whole sweep, including the trials of earlier commands."""
    _manifest: Manifest
    _mlflow_sync: MlflowSync
    _trials: list[Trial]
    _state: SweepState
    blocks: list[Block] = field(default_factory=list)
    """The results, for the terminal and the parent run in MLflow."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The artifacts of the parent run, by file name."""
    advice: Advice | None = None
    """The further seeds that would decide open claims."""

    @property
    def text(self) -> str:
        """The results as Markdown."""
        return markdown.text(self.blocks)

    def track(self) -> None:
        """Bring the trials' MLflow runs up to date, and note their ids here and in the store."""
        state, tracker = self._state, self._mlflow_sync.tracker
        with self._mlflow_sync.abandoned_on_error():
            self._mlflow_sync.settle((state.trials[id_], r) for id_, r in state.records.items())
        run_ids = {trial.id: tracker.run_id(trial) for trial in self._trials}
        self._manifest.record.mlflow = tracker.place
        self._manifest.save(self._trials, state.total, run_ids)
        for trial in self.summary["trials"]:
            trial["mlflow_run_id"] = run_ids[trial["id"]]

    def publish(self) -> None:
        """Save the text and the files in the store, and show them on MLflow's parent run."""
        self._manifest.conclude(self.text, self.files)
        self._manifest.save(self._trials, self._state.total)
        self._mlflow_sync.close(self.stored)


def run(plan: Plan, session: Session, tracking_uri: str, show: Show | None = None) -> Outcome:
    """Run a sweep that has no search, and publish its table to the store and MLflow.

    `show` gets the table first, because MLflow and the figures take seconds.
    """
    outcome = run_source(plan, Rounds(plan, session.store, session.say), session, tracking_uri)
    results = Results(outcome.stored, plan.sweep.spec)
    outcome.blocks = build.summary(results)
    if show:
        show(outcome.blocks)
    outcome.track()
    outcome.advice = advice(results, list(judge(results).values()))
    outcome.summary["notes"] = [*reliability.warnings(results), *plan.notes]
    # Figures would add a second or more to every round of editing and running.
    pictures = None if session.options.debug else "png"
    outcome.files = artifacts.files(outcome.stored, plan.sweep.spec, {}, pictures)
    outcome.publish()
    return outcome


def run_source(plan: Plan, source: TrialSource, session: Session, tracking_uri: str) -> Outcome:
    """Run the trials from `source`, and track them in MLflow as they run.

    The caller must still call the outcome's `track`, fill in its blocks and files, and publish it.
    """
    manifest = Manifest(plan, session.claims)
    if not profile_of(plan.sweep):
        manifest.record.spec["profiles"] = {}
    folder = session.databases or plan.setup.home
    tracker = Tracker(tracking_uri, folder, manifest.record, session.store)
    mlflow_sync = MlflowSync(tracker, session.claims, plan.id, session.say)
    session.lease.sweep = plan.id
    renew(session.store, session.lease)
    if tracking_uri != embedded_uri(folder):
        tracker.connect()  # A wrong address must be refused before any work starts.
    with mlflow_sync.abandoned_on_error():
        state = session.run(plan, source, mlflow_sync, manifest)
    trials = list(state.trials.values()) if plan.sweep.spec.search else plan.trials
    manifest.save(trials, state.total)
    records = [
        state.records.get(trial.id)
        or TrialRecord(trial.axes, trial.config, trial.provenance, "stopped")
        for trial in trials
    ]
    pairs = list(zip(trials, records, strict=True))
    summary = {
        "sweep": plan.sweep.name,
        "profile": plan.sweep.profile,
        "tracking_uri": without_password(tracking_uri),
        "trials": [
            {
                "id": trial.id,
                "axes": trial.axes,
                "status": record.status,
                "metrics": record.metrics,
                "mlflow_run_id": None,
                "error": record.error,
            }
            for trial, record in pairs
        ],
        "stages": state.stages,
        "stage_seconds": state.stage_seconds,
        "executed_by_stage": dict(sorted(state.executed_by_stage.items())),
        "stopped_by": session.stopped_by,
        "notes": plan.notes,
    }
    errors = {trial.name: record.cause for trial, record in pairs if record.error}
    stored = StoredSweep(session.store, manifest.record)
    return Outcome(summary, errors, records, stored, manifest, mlflow_sync, trials, state)
