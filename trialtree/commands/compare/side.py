"""One version of the code in a comparison, and its runs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from trialtree.commands.compare import measure
from trialtree.commands.plans import planning
from trialtree.commands.setting import Setting
from trialtree.core.trial import Trial, label
from trialtree.errors import InputError, TrialtreeError
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.plan import Plan
from trialtree.reuse import revision
from trialtree.store.records import Cost, TrialRecord
from trialtree.values import codec


class Stopped(Exception):
    """A limit has stopped the runs, and the same command would resume them."""


@dataclass
class Side:
    """The first selected variant of a sweep. A run is its trials at one seed, over the grid."""

    name: str
    plan: Plan
    setting: Setting
    cost: Cost = field(default_factory=Cost)
    _runs: dict[int, list[tuple[Trial, TrialRecord]]] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, whole: Plan, setting: Setting, *, with_test: bool) -> "Side":
        """Return the side that a sweep's plan gives. Only `with_test` does it keep test scores."""
        spec, variant = whole.sweep.spec, whole.axes[0]["variant"]
        if any(option.partition("=")[0].strip() == "seed" for option in whole.only):
            raise InputError("compare chooses the seeds itself. Leave out --only seed.")
        asks_for_variants = any(o.partition("=")[0].strip() == "variant" for o in whole.only)
        if asks_for_variants and any(axes["variant"] != variant for axes in whole.axes):
            raise InputError("compare judges one variant. Name only one with --only.")
        if spec.all_steps and not spec.passes_seed:
            raise InputError(
                f"no step of {name} names {{seed}}, so a gain can't be told from luck. Pass it to "
                "the script, as in `--seed {seed}`."
            )
        one = {"search": None, "variants": {variant: spec.variants[variant]}}
        sweep = replace(whole.sweep, spec=spec.model_copy(update=one))
        setup = replace(whole.setup, purpose="results" if with_test else "search")
        options = {"only": whole.only, "share": whole.share, "project": whole.project}
        with revision.at(whole.snapshot.revision), planning():
            plan = Plan(sweep, setup, whole.machine, store=setting.store, **options)  # type: ignore[arg-type]
        plan.group_spec = whole.group_spec
        return cls(name, plan, setting)

    @property
    def places(self) -> list[dict[str, object]]:
        """The axes of a run's trials, apart from the seed."""
        first = self.plan.axes[0]["seed"]
        return [axes for axes in self.plan.axes if axes["seed"] == first]

    @property
    def grid(self) -> list[list[str]]:
        """The labels of the grid's values over which a score is averaged."""
        keys = sorted(self.plan.sweep.spec.grid)
        return sorted([f"{key}={label(axes[key])}" for key in keys] for axes in self.places)

    def stored(self, seeds: Iterable[int]) -> list[int]:
        """Return those of the seeds whose runs are stored."""
        seeds = list(dict.fromkeys(seeds))
        self._missing(seeds)
        return [seed for seed in seeds if seed in self._runs]

    def run(self, seeds: Sequence[int]) -> None:
        """Run the seeds that are not stored. Raise if a trial fails or a limit is reached."""
        if not (trials := self._missing(seeds)):
            return
        session = self.setting.session or self.setting.start(self.plan.sweep.name)
        session.say(f"Running {self.name}.")
        state = session.run(self.plan, TrialSource(trials))
        paid = {
            record.axes["seed"]
            for record in state.records.values()
            if not record.stages or any(use.key in state.executed for use in record.stages)
        }
        self.cost += Cost(len(paid), len(state.executed), state.stage_seconds["executed"])
        if failed := next((r for r in state.records.values() if r.error), None):
            raise TrialtreeError(f"a run of {self.name} failed: {str(failed.error).strip()}")
        if session.stopped_by:
            raise Stopped
        if self._missing(seeds):
            raise TrialtreeError(f"a file changed while {self.name} read it. Ask again.")

    def records(self, seed: int) -> list[TrialRecord]:
        """Return the records of a stored run."""
        return [record for _, record in self._runs[seed]]

    def score(self, seed: int, metric: str) -> float:
        """Return a stored run's mean over the grid, which is NaN if it has diverged."""
        records = self.records(seed)
        if any(metric not in record.metrics for record in records):
            raise InputError(f"{self.name} gives no {metric}, so the sides can't be compared.")
        values = [record.metrics[metric] for record in records]
        return math.fsum(math.nan if value is None else value for value in values) / len(values)

    def identity(self, seed: int) -> str:
        """Return a hash of what a stored run has computed, which a harmless edit leaves alone."""
        if (spec := self.plan.sweep.spec).all_steps:
            keys = [[use.key for use in record.stages] for record in self.records(seed)]
            return codec.digest([keys, measure.rules(spec)])
        return codec.digest([(t.first_version, r.inputs) for t, r in self._runs[seed]])

    def _missing(self, seeds: Iterable[int]) -> list[Trial]:
        """Look the seeds up, and return the trials of those whose runs are not stored."""
        wanted = [seed for seed in seeds if seed not in self._runs]
        with planning():
            trials = self.plan.trials_at(a | {"seed": s} for s in wanted for a in self.places)
        found = [(t, self.setting.store.finished_trial(t.id, t.version)) for t in trials]
        missing = {trial.axes["seed"] for trial, record in found if not record}
        for trial, record in found:
            if record and trial.axes["seed"] not in missing:
                self._runs.setdefault(trial.axes["seed"], []).append((trial, record))
        return [trial for trial, record in found if not record]
