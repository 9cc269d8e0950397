"""The descriptions and the saved view that link to a sweep's report and trials in MLflow."""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from trialtree.store.records import SweepRecord

MAX_TAG_LENGTH = 8000
"""MLflow's limit on the length of a run's tag."""
MAX_LINKED = 20
"""The maximum number of parent runs that an experiment's description links to."""
MAX_VIEWS, MAX_VIEW_RUNS = 200, 500
LEAD = "[Table and figures of "
"""The start of a line of links. It identifies those lines in an existing description."""
_SHORT_CELL = re.compile(r"(?<=\| )[^|\n]{1,24}(?= \|)")
CUT = "The rest is in the report."
TRAINING = "workflowType=machine_learning"
"""The query parameter that selects MLflow's training pages instead of its agent tracing pages."""
BY_NAME = "tags.`mlflow.runName`"
"""The sort key for runs. In the default order, by time, trials are collapsed into their parent."""


def views(sweep: SweepRecord) -> dict[str, list[str]]:
    """Return the runs of each of a sweep's saved views, by key.

    A link can choose columns only through a saved view. So there is one for the whole sweep, for
    each variant, and for the seeds of each point.
    """
    if not sweep.mlflow.get("views"):
        return {}
    groups: dict[str, list[str]] = {}
    trials = [(trial.axes, trial.run_id) for trial in sweep.trials if trial.run_id]
    for axes, run in trials:
        groups.setdefault(repr(axes["variant"]), []).append(run)
    for axes, run in trials:
        groups.setdefault(repr(axes | {"seed": None}), []).append(run)
    listed = [runs for runs in groups.values() if 1 < len(runs) <= MAX_VIEW_RUNS][:MAX_VIEWS]
    return {f"{runs[0]}-{len(runs)}": runs for runs in listed} | {
        sweep.id: [run for _, run in trials]
    }


def view_of(runs: Sequence[str], saved: Mapping[str, list[str]], exact: bool) -> str | None:
    """Return the key of the smallest view that has these runs and, if `exact`, no others."""
    wanted = set(runs)
    fitting = [
        key
        for key, listed in saved.items()
        if (len(listed) == len(wanted) or not exact) and wanted.issubset(listed)
    ]
    return min(fitting, key=lambda key: len(saved[key]), default=None)


def address(experiment: str, runs: Sequence[str], view: str | None) -> str:
    """Return the relative URL of a single run's page, of a saved view, or of a filtered list."""
    base = f"#/experiments/{quote(experiment)}/runs"
    if len(runs) == 1:
        return f"{base}/{quote(runs[0])}?{TRAINING}"
    if view:
        return f"{base}?viewStateShareKey={quote(view)}&{TRAINING}"
    query = quote(filter_of(runs))
    return f"{base}?searchFilter={query}&orderByKey={quote(BY_NAME)}&orderByAsc=true&{TRAINING}"


def filter_of(runs: Sequence[str]) -> str:
    """Return the query that finds these runs."""
    ids = ",".join(f"'{run}'" for run in runs)
    return f"attributes.run_id IN ({ids})"


def report_of(sweep: SweepRecord) -> str:
    """Return the relative URL of the report on a sweep's parent run."""
    file = "report.html" if "report.html" in sweep.files else "table.md"
    experiment, parent = sweep.mlflow["experiment"], sweep.mlflow["parent"]
    return f"#/experiments/{experiment}/runs/{parent}/artifacts/{file}?{TRAINING}"


def run_description(text: str, links: str) -> str:
    """Return the parent run's description: the links, then the sweep's Markdown, cut to fit."""
    compact = re.sub(r"-{4,}(?=:? \|)", "---", re.sub(" {2,}", " ", text))
    # MLflow's tables have no padding, and would wrap a number with its spread.
    compact = _SHORT_CELL.sub(lambda cell: cell[0].replace(" ", "\u00a0"), compact)
    compact = re.sub(r" \| (?!---)", " | &nbsp;&nbsp;&nbsp;", compact)
    room = MAX_TAG_LENGTH - len(links) - len(CUT) - 4
    if len(compact) > room:
        compact = compact[:room].rpartition("\n")[0].rstrip() + f"\n\n{CUT}"
    return f"{links}\n\n{compact}"


def experiment_description(old: str, links: str, parent: str) -> str:
    """Return the `old` description with the links of the `parent` run moved to the top.

    Each recent parent run has one line, latest first. Text that a user wrote is kept.
    """
    kept = [p for p in old.split("\n\n") if p and not (p.startswith(LEAD) and parent in p)]
    generated = [p for p in kept if p.startswith(LEAD)]
    return "\n\n".join([links, *(p for p in kept if p not in generated[MAX_LINKED - 1 :])])


def links(name: str, experiment: str, parent: str, file: str, view: str) -> str:
    """Return a line of Markdown that links to a sweep's report and to the view of its trials."""
    base = f"#/experiments/{experiment}/runs"
    return (
        f"{LEAD}{name}]({base}/{parent}/artifacts/{file}?{TRAINING}) · "
        f"[Its trials]({base}?viewStateShareKey={quote(view)}&{TRAINING})"
    )


def view(query: str, axes: Sequence[str], metrics: Sequence[str]) -> str:
    """Return a saved view of the runs table, as JSON, with the axes and metrics as columns."""
    columns = [f"params.`{axis}`" for axis in axes] + [f"metrics.`{m}`" for m in metrics]
    order = {"orderByKey": BY_NAME, "orderByAsc": True}
    return json.dumps({"searchFilter": query, "selectedColumns": columns} | order)
