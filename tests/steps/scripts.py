"""Small projects of scripts, whose sweeps run in the test's process."""

import textwrap
from dataclasses import dataclass

from tests.harness import InlineSession, command, plan_of
from tests.projects import Folder
from trialtree.estimates.summary import cost_summary
from trialtree.execution.trial_source import TrialSource

HEADER = """\
import json, os, sys, time
from pathlib import Path
words = sys.argv[1:]
out = Path(words[-1]) if words else None
def score(**metrics):
    (out / "metrics.json").write_text(json.dumps(metrics))
"""
"""The start of a test's script, whose last argument is `{out}`."""

TWO_STEPS = """
steps:
  pretrain: python pretrain.py --mask {mask} --seed {seed} --out {out}
  finetune: python finetune.py --init {pretrain} --lr {lr} --seed {seed} --out {out}
config: {mask: 0.15, lr: 1.0e-4}
variants: {base: {}, fast: {lr: 1.0e-3}, no_mask: {mask: 0}}
seeds: [1, 2]
"""


@dataclass
class Outcome:
    records: dict
    """The trials' records, by name."""
    executed: dict
    """How often each step ran."""

    @property
    def record(self):
        (record,) = self.records.values()
        return record

    @property
    def metrics(self):
        assert self.record.error is None, self.record.error
        return self.record.metrics

    def curve(self, name):
        return [(p.step, p.value) for p in self.record.points if p.name == name]


class Scripts(Folder):
    def write(self, sweep, **scripts):
        """Write `s.yaml`, and each script with `HEADER` before it."""
        self.put("s.yaml", sweep)
        for name, code in scripts.items():
            self.put(f"{name}.py", HEADER + textwrap.dedent(code))
        return self

    def two_steps(self):
        return self.write(
            TWO_STEPS,
            pretrain="""
            (out / "weights").write_text(str(float(words[1]) + int(words[3])))
            score(loss=float(words[1]))
            """,
            finetune="""
            weights = float(Path(words[1], "weights").read_text())
            score(eval_f1=weights + float(words[3]))
            """,
        )

    def planned(self, *settings):
        return plan_of(self.path / "s.yaml", self.home, *settings)

    def sweep(self, *settings):
        with InlineSession(self.home, stop_early=False) as session:
            plan = self.planned(*settings)
            state = session.run(plan, TrialSource(plan.trials))
        executed = {path.partition(":")[2]: n for path, n in state.executed_by_stage.items()}
        return Outcome({t.name: state.records[t.id] for t in plan.trials}, executed)

    def plan(self, *settings):
        with InlineSession(self.home) as session:
            return cost_summary(self.planned(*settings), None, session.store, None).text()

    def cli(self, verb, *arguments, status=0):
        """Run a command on this project's sweep, or on the stored one if it takes no file."""
        is_new = verb in ("sweep", "plan") and not any("@" in str(a) for a in arguments[:1])
        name = [self.path / "s.yaml"] if is_new else []
        done = command(verb, *name, *arguments, "--home", self.home)
        assert done.returncode == status, done.stdout + done.stderr
        return done
