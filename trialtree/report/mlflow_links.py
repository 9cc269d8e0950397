"""The descriptions and the saved view that link to a sweep's report and trials in MLflow."""

import json
import re
from collections.abc import Sequence
from urllib.parse import quote

MAX_TAG_LENGTH = 8000
"""MLflow's limit on the length of a run's tag."""
MAX_LINKED = 20
"""The maximum number of parent runs that an experiment's description links to."""
LEAD = "[Table and figures of "
"""The start of a line of links. It identifies those lines in an existing description."""
CUT = "The rest is in the report."
TRAINING = "workflowType=machine_learning"
"""The query parameter that selects MLflow's training pages instead of its agent tracing pages."""
BY_NAME = "tags.`mlflow.runName`"
"""The sort key for runs. In the default order, by time, trials are collapsed into their parent."""


def run_description(text: str, links: str) -> str:
    """Return the parent run's description: the links, then the sweep's Markdown, cut to fit."""
    compact = re.sub(r"-{4,}(?=:? \|)", "---", re.sub(" {2,}", " ", text))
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
