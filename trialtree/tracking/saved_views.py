"""The saved views of MLflow's runs table, which list trials with their seeds and scores."""

from fnmatch import fnmatchcase

from trialtree.report import mlflow_links
from trialtree.store.records import SweepRecord
from trialtree.store.store import Store
from trialtree.sweep_file import schema
from trialtree.tracking.names import Names, valid_name

COST = "cost/worker_seconds"
"""The metric for the time that a trial's stages took, whichever trial was first to need them."""
MAX_METRIC_COLUMNS = 8


def of(sweep: SweepRecord, store: Store, names: Names, tag: str) -> dict[str, str]:
    """Return a sweep's views by key. `tag` holds the sweep's id on each of its runs."""
    records = (store.trial(trial.id, trial.version) for trial in sweep.trials)
    returned = next((list(record.metrics) for record in records if record and record.metrics), [])
    spec = schema.stored(sweep)
    wanted = [spec.search.metric] if spec.search else spec.table.metrics
    metrics = [m for w in wanted for m in returned if m == w or fnmatchcase(m, w)] or returned
    names.reserve(returned)
    columns = [names[metric] for metric in (*metrics[:MAX_METRIC_COLUMNS], COST)]
    axes = [valid_name(axis) for axis in sweep.trials[0].axes] if sweep.trials else []
    queries = {k: mlflow_links.filter_of(runs) for k, runs in mlflow_links.views(sweep).items()}
    queries[sweep.id] = f"tags.`{tag}` = '{sweep.id}' and params.variant LIKE '%'"
    return {key: mlflow_links.view(query, axes, columns) for key, query in queries.items()}
