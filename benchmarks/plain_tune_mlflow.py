"""The baseline for a small sweep: `examples/digits.yaml` in Ray Tune, with its MLflow callback.

`python -m benchmarks.plain_tune_mlflow FOLDER` tracks the runs in a new SQLite database in the
folder, and prints each trial's accuracy as JSON. Tune reuses its actors, and Ray starts with the
same settings as ours. Nothing else is stored, and no report is written.
"""

import json
import os
import sys
from typing import Any

from trialtree import sites
from trialtree.environment.machine import Resources
from trialtree.sites.private_ray import private_ray

EXPERIMENT = "digits"


def main(folder: str) -> None:
    """Run every variant with every seed."""
    from benchmarks.plain_digits import SEEDS, VARIANTS

    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    machine = sites.current().hardware()
    with private_ray(machine, machine.group_spec(Resources(gpus=0))):
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callback = MLflowLoggerCallback(
            f"sqlite:///{folder}/mlflow.db", experiment_name=EXPERIMENT
        )
        results = tune.Tuner(
            _trial,
            param_space={
                "variant": tune.grid_search([*VARIANTS]),
                "seed": tune.grid_search(SEEDS),
            },
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, callbacks=[callback], verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]
    trials = [
        {"axes": result.config, "metrics": {"test/accuracy": result.metrics["test/accuracy"]}}
        for result in results
    ]
    print(json.dumps({"trials": trials}))


def _trial(axes: dict[str, Any]) -> dict[str, float]:
    from ray import tune

    from benchmarks.plain_digits import DEFAULTS, VARIANTS, train

    settings = DEFAULTS | VARIANTS[axes["variant"]]
    return train(**settings, seed=axes["seed"], log=lambda loss, _: tune.report({"loss": loss}))


if __name__ == "__main__":
    main(*sys.argv[1:])
