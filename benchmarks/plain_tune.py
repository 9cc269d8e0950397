"""The baseline for a sweep: Ray Tune, with a fresh `TorchTrainer` for each trial.

`python -m benchmarks.plain_tune FOLDER SWEEP [KEY=YAML ...]` runs a lifelong sweep's demo. Trials
call our stages as plain functions: nothing is hashed, stored or sent to MLflow.
"""

import inspect
import json
import sys
from pathlib import Path
from typing import Any
from uuid import uuid4

from trainables import lifelong
from trainables.lifelong.network import Tiny
from trainables.lifelong.stages.warm_up import warm_up
from trainables.lifelong.synthetic import VOCABULARY
from trainables.lifelong.trial import LifelongTrial
from trialtree import Setup, sites
from trialtree.core.stage import Context, Stage
from trialtree.sites.private_ray import private_ray
from trialtree.sweep_file import schema
from trialtree.sweep_file.nested import merge


class _WarmedUpContext(Context):
    """A context in which `warm_up` returns a model that was already trained.

    The tiny model represents a pretrained one, which nobody would train again in each trial.
    """

    def __init__(self, model: Tiny) -> None:
        self.model = model

    def call(self, stage: Stage[..., Any], arguments: inspect.BoundArguments) -> Any:
        return self.model if stage.name == "warm_up" else super().call(stage, arguments)


def main(folder: str, name: str, *changes: str) -> None:
    """Run the demo of the sweep `name` with Ray Tune, and print its scores as JSON."""
    spec, machine = schema.load(name, "demo", changes).spec, sites.current().hardware()
    group_spec = machine.group_spec(spec.resources)
    with private_ray(machine, group_spec) as scratch:
        from ray import tune

        from trialtree.execution.ray.bootstrap import HEAD

        config = LifelongTrial(**spec.config, order=spec.grid["order"][0])
        model = warm_up(VOCABULARY, _inputs(config, scratch).backbone)
        space = {"variant": spec.variants, **spec.grid, "seed": spec.all_seeds}
        results = tune.Tuner(
            tune.with_resources(
                tune.with_parameters(_trial, spec=spec, model=model, scratch=scratch),
                tune.PlacementGroupFactory([HEAD]),  # The cores are left to the trainers.
            ),
            param_space={axis: tune.grid_search(list(values)) for axis, values in space.items()},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=group_spec.capacity, reuse_actors=True
            ),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        if results.errors:
            raise results.errors[0]
        trials = [{"axes": r.config, "metrics": r.metrics["scores"]} for r in results]
    print(json.dumps({"trials": trials}))


def _trial(axes: dict[str, Any], spec: Any, model: Tiny, scratch: Path) -> dict[str, Any]:
    from ray import train

    from benchmarks.plain_trainer import OnLoopback, PlainTrainer

    name = uuid4().hex
    settings = merge(spec.config, spec.variants[axes["variant"]] or {})
    config, scores = LifelongTrial(**settings, order=axes["order"]), scratch / f"{name}.json"

    def work() -> None:
        with _WarmedUpContext(model).installed():
            metrics = lifelong.run(config, axes["seed"], _inputs(config, scratch))
        scores.write_text(json.dumps(metrics))

    PlainTrainer(
        work,
        torch_config=OnLoopback(backend="gloo", init_method=(scratch / name).as_uri()),
        scaling_config=train.ScalingConfig(resources_per_worker={"CPU": spec.resources.cpus}),
        run_config=train.RunConfig(name=name, storage_path=str(scratch / "train")),
    ).fit()
    return {"scores": json.loads(scores.read_text())}


def _inputs(config: LifelongTrial, home: Path) -> Any:
    return config.prepare(Setup(home, profile="demo")).inputs


if __name__ == "__main__":
    main(*sys.argv[1:])
