"""What leads to a sweep's report in MLflow: two descriptions, and a saved view of the trials."""

import json
import re
from collections.abc import Sequence
from urllib.parse import quote

LONGEST = 8000
"""MLflow's limit for a run's tag."""
MOST_LINKED = 20
LEAD = "[Table and figures of "
CUT = "The rest is in the report."
TRAINING = "workflowType=machine_learning"
"""Without it, MLflow shows its pages for tracing agents."""
BY_NAME = "tags.`mlflow.runName`"
"""Sorted by time, as they are at first, trials are folded into their parent."""


def run_description(text: str, links: str) -> str:
    """The sweep's Markdown, as far as it fits."""
    compact = re.sub(r"-{4,}(?=:? \|)", "---", re.sub(" {2,}", " ", text))
    if len(compact) > (room := LONGEST - len(links) - len(CUT) - 4):
        compact = compact[:room].rpartition("\n")[0].rstrip() + f"\n\n{CUT}"
    return f"{links}\n\n{compact}"


def experiment_description(old: str, links: str, parent: str) -> str:
    """A line for each parent run, the latest first. What a user has written stays."""
    kept = [p for p in old.split("\n\n") if p and not (p.startswith(LEAD) and parent in p)]
    ours = [p for p in kept if p.startswith(LEAD)]
    return "\n\n".join([links, *(p for p in kept if p not in ours[MOST_LINKED - 1 :])])


def links(name: str, experiment: str, parent: str, file: str, view: str) -> str:
    base = f"#/experiments/{experiment}/runs"
    return (
        f"{LEAD}{name}]({base}/{parent}/artifacts/{file}?{TRAINING}) · "
        f"[Its trials]({base}?viewStateShareKey={quote(view)}&{TRAINING})"
    )


def view(query: str, axes: Sequence[str], metrics: Sequence[str]) -> str:
    """The runs' table with the axes and the metrics as its columns."""
    columns = [f"params.`{axis}`" for axis in axes] + [f"metrics.`{m}`" for m in metrics]
    order = {"orderByKey": BY_NAME, "orderByAsc": True}
    return json.dumps({"searchFilter": query, "selectedColumns": columns} | order)
