"""Counts the distinct decision histories of DMEA trials from their logs, without any stage key.

`python -m tests.lifelong.histories RESULT.json` checks a search's `--json` against MLflow.
"""

import json
import sys
from pathlib import Path


def count(trials):
    """Return the numbers of distinct expansions and adaptations among the trials.

    Each trial is (expansion epochs, modules.json, routes.json, {metric: {step: value}}).
    """
    expansions, adaptations = {}, {}
    for epochs, own, routes, curves in trials:
        made_by = {}  # For each module, the training that last changed it.
        for step, task in enumerate(own, 1):
            earlier = list(own)[: step - 1]
            if earlier:
                choices = [(old, [(m, made_by[m]) for m in own[old]]) for old in earlier]
                history = json.dumps([task, epochs, choices])
                number = expansions.setdefault(history, len(expansions))
                made_by |= {m: f"expansion {number}" for m in own[task] if m not in made_by}
            formed = {old: curves.get(f"well_formed/{old}", {}).get(step) for old in earlier}
            eta = {old: curves.get(f"{step}-{task}/adapt/eta/{old}") for old in earlier}
            replayed = [
                (old, routes[old], formed[old], eta[old]) for old in earlier if formed[old]
            ]
            route_modules = [sorted(layer) for layer in routes[task]]
            read = {
                m
                for name in [task, *(r[0] for r in replayed)]
                for layer in routes[name]
                for m in layer
            }
            states = [(module, made_by.get(module)) for module in sorted(read)]
            history = json.dumps([task, own[task], route_modules, replayed, states])
            number = adaptations.setdefault(history, len(adaptations))
            made_by |= dict.fromkeys(own[task], f"adaptation {number}")
    return {"expand": len(expansions), "adapt": len(adaptations)}


def from_mlflow(result):
    """Yield each trial of a search's JSON result, read from MLflow, as `count` expects it."""
    from mlflow import MlflowClient

    client = MlflowClient(result["tracking_uri"])
    for trial in result["trials"]:
        run = client.get_run(trial["mlflow_run_id"])
        folder = Path(run.info.artifact_uri.removeprefix("file://"))
        curves = {
            name: dict(
                sorted((p.step, p.value) for p in client.get_metric_history(run.info.run_id, name))
            )
            for name in run.data.metrics
            if "/eta/" in name or name.startswith("well_formed/")
        }
        files = (
            json.loads((folder / name).read_text()) for name in ("modules.json", "routes.json")
        )
        yield run.data.params["expansion_epochs"], *files, curves


def executed(summary):
    """Return how many `expand` and `adapt` stages a sweep executed."""
    return {
        name: summary[f"trainables.lifelong.stages.{name}:{name}"] for name in ("expand", "adapt")
    }


if __name__ == "__main__":
    result = json.loads(Path(sys.argv[1]).read_text())
    counted, ran = count(from_mlflow(result)), executed(result["executed_by_stage"])
    print(f"decision histories: {counted}; training stages executed: {ran}")
    sys.exit(counted != ran)
