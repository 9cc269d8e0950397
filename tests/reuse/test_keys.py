"""Ids, versions and keys don't depend on where the engine's files are."""

import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT

PRINT_KEYS = """
import pathlib, sys, trialtree
from trialtree.environment.machine import Machine
from trialtree.estimates.dry_run import DryRun
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.store.timings import Timings
from trialtree.sweep_file import schema

assert trialtree.__file__.startswith(sys.argv[1])
home = pathlib.Path("home").absolute()
for name in ("steps.yaml", "s.yaml"):
    plan = Plan(schema.load(name, "demo", []), trialtree.Setup(home), Machine(2, ()))
    store = Store(home / "store")
    run = DryRun(SweepContext.of(plan, store), plan.blobs, Timings(store), ())
    [key] = run.walk(plan.trials, costly=False).needs
    print(plan.id, plan.code, plan.trials[0].id, plan.trials[0].version, key)
"""
MOVED = ("step_calls", "step_spec", "scoring_spec", "config", "stage", "folder", "blob")


@pytest.mark.slow
def test_moving_the_engines_files_changes_no_id_version_or_key(project, tmp_path):
    code = "@stage\ndef f(rows) -> int: return 1\ndef go(seed): return f(Blob([seed]))"
    project.write(code, steps_yaml="command: echo {lr} {out}\nconfig: {lr: 1}")
    engine = shutil.copytree(ROOT / "trialtree", tmp_path / "engine" / "trialtree")

    def keys():
        start = f"import sys; sys.path.insert(0, {str(engine.parent)!r})"
        command = [sys.executable, "-c", start + PRINT_KEYS, str(engine)]
        return subprocess.check_output(command, cwd=project.path, text=True).split()

    before = keys()
    for file in (file for name in MOVED for file in list(engine.glob(f"*/{name}.py"))):
        moved = file.rename(file.with_stem(f"moved_{file.stem}"))
        module = ".".join(moved.relative_to(engine.parent).with_suffix("").parts)
        file.write_text(f"import sys, {module} as moved\nsys.modules[__name__] = moved\n")
    assert len(before) == 10 and keys() == before
