"""Writes a judged edit to MLflow, as a run of its sweep's experiment."""

from pathlib import Path

from trialtree.core.console import print_status
from trialtree.core.redaction import without_password
from trialtree.store.records import Try
from trialtree.tracking import client as tracking
from trialtree.tracking.names import valid_name

TRY = "trialtree.try"


def add(entry: Try, uri: str, home: Path) -> str | None:
    """Return the id of the try's run, after creating it if need be. An error gives None."""
    try:
        client = tracking.connect(uri, home)
        experiment = tracking.experiment_of(client, entry.sweep, uri, home)
        key = f"{entry.series}-{entry.number}-{entry.time:.0f}"
        query = f"tags.`{TRY}` = '{key}' and attributes.status = 'FINISHED'"
        if found := client.search_runs([experiment], query, max_results=1):
            return str(found[0].info.run_id)
        tags = {TRY: key, "verdict": entry.verdict, "against": entry.against}
        name = f"try {entry.number}: {entry.verdict}"
        run = client.create_run(
            experiment, tags=tags | {tracking.NOTE: entry.reason}, run_name=name
        )
        low, high = entry.interval or (None, None)
        values = {entry.metric: entry.score, "effect": entry.effect, "runs": entry.cost.runs}
        for metric, value in (values | {"effect_low": low, "effect_high": high}).items():
            if value is not None:
                client.log_metric(run.info.run_id, valid_name(metric), value, step=entry.number)
        client.log_text(run.info.run_id, entry.diff, "edit.diff.txt")
        client.set_terminated(run.info.run_id)
        return str(run.info.run_id)
    except Exception as error:
        cause = without_password(str(error)).strip().partition("\n")[0][:200]
        print_status(f"MLflow is behind ({cause}). The try is in the store.")
        return None
