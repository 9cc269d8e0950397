"""Runs what a plan still lacks, and gathers its tables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from trialtree import table
from trialtree.feed import Feed
from trialtree.mirror import Mirror
from trialtree.plan import Plan
from trialtree.records import TrialRecord
from trialtree.session import Session
from trialtree.state import SweepState
from trialtree.tracking import Tracker, without_password


@dataclass
class Outcome:
    summary: dict[str, Any]
    """What `--json` prints."""
    text: str
    errors: dict[str, str]
    """By the name of the trial."""
    records: list[TrialRecord]
    mirror: Mirror
    state: SweepState
    files: dict[str, bytes] = field(default_factory=dict)
    """For the parent run, beside the text."""

    def publish(self, say: Callable[[str], None]) -> None:
        self.mirror.close(self.state, self.text, self.files, say)
        for trial in self.summary["trials"]:
            if known := self.state.trials.get(trial["id"]):
                trial["mlflow_run_id"] = self.mirror.tracker.run_id(known)


def run(plan: Plan, session: Session, tracking_uri: str) -> Outcome:
    """A sweep without a search, through to its table in MLflow."""
    outcome = run_feed(plan, Feed(plan.trials), session, tracking_uri)
    title = f"{plan.sweep.name} ({plan.sweep.profile})"
    outcome.text = table.render(title, outcome.records, plan.sweep.spec.table, plan.notes)
    outcome.publish(session.say)
    return outcome


def run_feed(plan: Plan, feed: Feed, session: Session, tracking_uri: str) -> Outcome:
    """The outcome still lacks its text, and is not published."""
    mirror = Mirror(Tracker(tracking_uri, plan.setup.home, plan, session.store))
    try:
        state = session.run(plan, feed, mirror)
    except BaseException:
        mirror.abandon(session.say)
        raise
    trials = list(state.trials.values()) if plan.sweep.spec.search else plan.trials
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
    errors = {trial.name: record.error for trial, record in pairs if record.error}
    return Outcome(summary, "", errors, records, mirror, state)
