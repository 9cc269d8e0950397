"""A sweep file that ran with a release keeps its ids, so that its trials stay finished."""

import json
import shutil

from tests.compatibility.identities import identities
from tests.harness import ROOT, plan_of
from trialtree import Setup
from trialtree.environment.machine import Machine
from trialtree.planning.plan import Plan
from trialtree.sweep_file import schema

FILES = [
    "config: {lr: 1e-4, flag: no, n: 08, text: 1e5, when: 2024-01-05}",
    "config: {any: {shuffle: off}, n: 1:30}\ngrid: {flag:[yes, no], text: [1e-4, 1.0e3]}",
    "grid: {any.rate: [0.5], n: [007, 09, 1_000]}\nseeds: [01, 2]",
    "search: {metric: valid/score, trials: 2, space: {n: {low: 1, high: 9}, text: [1e-4, a]}}",
]
RATES = "grid: {lr: [1e-4, 0.5]}\nconfig: {flag: no}"


def test_ids_and_stored_specs_are_those_of_the_release(release, tmp_path):
    shutil.copy(ROOT / "tests/planning/anything.py", tmp_path / "released_settings.py")
    paths = [tmp_path / f"s{index}.yaml" for index in range(len(FILES) + 1)]
    for path, text in zip(paths, [*FILES, RATES], strict=True):
        path.write_text(f"trainable: released_settings:run\n{text}\n")
    released = json.loads(release.run("identities.py", *paths, cwd=tmp_path).splitlines()[-1])
    assert [identities(path) for path in paths] == released

    [chosen] = plan_of(paths[-1], tmp_path, "config.rate=3e-2", only=["lr=1e-4"]).trials
    assert [chosen.id, chosen.axes, chosen.config] == released[-1]["trials"][0]
    for path, old in zip(paths, released, strict=True):
        # A rerun starts from the stored spec in this way.
        loaded = schema.resolve(old["spec"], path, "demo", [])
        plan = Plan(loaded, Setup(tmp_path), Machine(2, ()))
        assert [trial.config for trial in plan.trials] == [trial[2] for trial in old["trials"]]
        assert plan.id == old["id"]
