"""The plan that `trialtree plan` and `trialtree sweep` print."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trialtree.core.console import abridged, duration, size
from trialtree.core.trial import Trial
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.errors import InputError
from trialtree.estimates import earlier_trials
from trialtree.estimates.dry_run import TRAINABLE_START
from trialtree.estimates.estimate import Estimate, Range, estimate
from trialtree.planning.first_commands import first_commands
from trialtree.planning.plan import Plan
from trialtree.store.store import Store

if TYPE_CHECKING:
    from trialtree.search.searcher import Searcher

MAX_REASONS = 5
"""The number of "Not reused" lines that the printed plan shows."""


@dataclass(frozen=True)
class CostSummary:
    """A cost estimate with its price and the remarks that explain it."""

    cost: Estimate
    group_spec: WorkerGroupSpec
    price: Range | None
    """The total price, or None without `--price`."""
    remarks: list[str]
    """Sentences that explain the bounds, and how to improve them."""
    commands: dict[str, str]
    """The first trial's commands, by step."""
    unit: str = "stage"
    """What a piece of a trial's work is called."""

    def as_json(self) -> dict[str, Any]:
        """Return the plan as the JSON data that `--json` prints."""
        cost = self.cost
        return {
            "trials": {
                "total": cost.trials,
                "stored": cost.stored_trials,
                "to_run": cost.trials - cost.stored_trials,
            },
            "stages": {
                "stored": cost.stored_stages,
                "to_run": cost.stages._asdict(),
                "training": cost.training_stages._asdict(),
            },
            **{
                name: getattr(cost, name)._asdict()
                for name in ("seconds", "worker_seconds", "gpu_hours", "disk_bytes")
            },
            "example_passes": cost.passes._asdict(),
            "price": self.price._asdict() if self.price else None,
            "untimed": cost.untimed,
            "not_reused": cost.not_reused,
            "remarks": self.remarks,
            "commands": self.commands,
        }

    def text(self) -> str:
        """Return the plan as a short table, followed by the remarks."""
        cost = self.cost
        to_run = cost.trials - cost.stored_trials
        rows = [("Trials", f"{cost.trials:,}: {cost.stored_trials:,} stored, {to_run:,} to run")]
        stages_to_run = _format_range(cost.stages, _format_count, unknown="an unknown number")
        stages = f"{cost.stored_stages:,} stored, {stages_to_run} to run"
        if self.unit == "stage" and any(cost.training_stages):
            stages += f" (training stages: {_format_range(cost.training_stages, _format_count)})"
        rows.append((f"{self.unit.capitalize()}s", stages))
        if cost.stages.high != 0:
            rows += [(name, value) for name, value in self._costs().items() if value]
        reasons = cost.not_reused[:MAX_REASONS]
        if len(cost.not_reused) > MAX_REASONS:
            hidden = len(cost.not_reused) - MAX_REASONS
            reasons.append(f"and {hidden} more, which `trialtree plan --json` lists")
        rows += [("" if i else "Not reused", reason) for i, reason in enumerate(reasons)]
        lines = [f"  {name:12}{value}" for name, value in rows]
        lines += [f"  {remark}" for remark in self.remarks]
        lines += ["The first trial runs"] * bool(self.commands)
        lines += [f"  {name}: {command}" for name, command in self.commands.items()]
        return "\n".join(["Plan", *lines])

    def _costs(self) -> dict[str, str]:
        """Return the text of each kind of cost. It is empty if it is unknown or doesn't apply."""
        cost, groups = self.cost, self.group_spec.capacity
        has_passes = cost.passes.low or cost.passes.high
        passes = _format_range(cost.passes, _format_count, "") if has_passes else ""
        time = _format_range(cost.seconds, duration, "")
        workers = f"{groups} worker group{'s' if groups > 1 else ''}"
        return {
            "Training": passes and f"{passes} example passes",
            "Time": time and f"{time} (on {workers}, excluding start-up)",
            "GPU-hours": _format_range(cost.gpu_hours, _format_amount, "") * cost.uses_gpus,
            "Disk": _format_range(cost.disk_bytes, size, ""),
            "Price": _format_range(self.price, "{:,.2f}".format) if self.price else "",
        }


def cost_summary(
    plan: Plan, search: "Searcher | None", store: Store, price: float | None
) -> CostSummary:
    """Estimate the cost of a sweep or search.

    `price` is the price of one GPU-hour or, if the sweep uses no GPU, of one hour of the machine.
    """
    if search:
        cost, remarks = _estimate_search(search, store)
    else:
        cost, remarks = estimate([plan], store, plan.trials), []
    if cost.stored_trials < cost.trials and cost.stages.high != 0:
        trials = search.expected_trials() if search else plan.trials
        remarks[:0] = _about_keep(plan, store, trials, cost)
    if plan.reserve and cost.stored_trials < cost.trials:
        remarks.append(
            f"Rounds may add up to {len(plan.reserve):,} more trials until the claims are "
            "decided. The plan leaves them out. --max-time and --max-gpu-hours limit them."
        )
    has_range = cost.stages.high is not None and cost.stages.low < cost.stages.high
    if has_range and not plan.sweep.spec.all_steps:  # Steps make no choices.
        remarks.append(
            "Some stages depend on choices that trials make as they run. The lower bounds assume "
            "that all trials make the same, cheapest choices, and so share their later stages. "
            "The upper bounds assume the most expensive choices, with no such sharing."
        )
    for error, names in list(cost.errors.items())[:MAX_REASONS]:
        remarks.append(f"In the dry run of {abridged(names, 1)}, the trainable raised {error}.")
    if cost.unseen == [TRAINABLE_START]:
        remarks.append(
            "The plan has no upper bounds, because the dry run reached no stage. Only work inside "
            "`@stage` functions can be estimated."
        )
    elif cost.unseen:
        remarks.append(
            "The plan has no upper bounds, because it can't predict what runs after "
            f"{', '.join(cost.unseen)}. To get them, declare a placeholder result for each such "
            "stage with `@sketch`, or let one trial finish first."
        )
    if cost.untimed and plan.sweep.spec.all_steps:
        remarks.append("To estimate the time and disk space, first run one trial with --only.")
    elif cost.untimed:
        remarks.append(
            "Time and disk space can't be fully estimated yet, because these stages have not been "
            f"timed with this model and hardware: {', '.join(cost.untimed)}. To time them, run "
            "one trial with --only, or give --smoke if the config has a `shortened` method."
        )
    if cost.from_smoke:
        remarks.append("Some times are scaled up from a smoke run, so they are rough.")
    hours = cost.gpu_hours if cost.uses_gpus else cost.seconds.times(1 / 3600)
    total_price = None if price is None else hours.times(price)
    searched = search.expected_trials() if search and plan.sweep.spec.all_steps else []
    commands, unit = first_commands(plan, next(iter(searched), None)), plan.sweep.spec.unit
    return CostSummary(cost, plan.group_spec, total_price, remarks, commands, unit)


def _about_keep(plan: Plan, store: Store, trials: list[Trial], cost: Estimate) -> list[str]:
    """Return a remark about `keep` if it could save any of the trials' work."""
    runs = earlier_trials.find(plan, store, trials, earlier_trials.versions_of(plan, store))
    if any(run.record.status != "stopped" and not run.record.observed for run in runs):
        return [
            "An earlier release stored results for these trials, without recording all their "
            "inputs. To reuse them, first run `trialtree keep` with the same sweep."
        ]
    if any(run.record.status == "finished" or cost.inputs_changed for run in runs):
        return [
            "If the change can't affect the results, first run `trialtree keep` with the same "
            "sweep. It checks one step, and takes the stored results as valid."
        ]
    return []


def _estimate_search(search: "Searcher", store: Store) -> tuple[Estimate, list[str]]:
    """Return the estimate for a search and its confirmation, with remarks about them."""
    from trialtree.search import confirmation

    trials, spec, plans = search.expected_trials(), search.spec, [search.plan]
    points = sum(branch.budget for branch in search.branches.values())
    remarks = [
        f"The {spec.sampler} search tries {points:,} points (choices of hyperparameters) in "
        f"{len(trials):,} trials."
    ]
    optional = []
    if spec.confirm_seeds:
        known = search.stored_winners()
        guess = {name: branch.space.corner(1) for name, branch in search.branches.items()}
        try:
            confirming = confirmation.plan_of(
                confirmation.sweep_of(search, known or guess), search
            )
        except InputError:
            if known:
                raise
            # The corner may be an invalid config. Plan the defaults instead, which still checks
            # that the test data is there.
            guess = {name: branch.default for name, branch in search.branches.items()}
            confirming = confirmation.plan_of(confirmation.sweep_of(search, guess), search)
        plans.append(confirming)
        untuned = search.plan.sweep.spec.variants
        certain = [t for t in confirming.trials if known or t.axes["variant"] in untuned]
        trials, optional = trials + certain, [t for t in confirming.trials if t not in certain]
        remarks[0] += f" Confirming the winner on the test data adds {len(certain)}"
        if optional:
            remarks[0] += f", and {len(optional)} more if another point beats the default"
        if confirming.reserve:
            remarks[0] += f". Its rounds may add up to {len(confirming.reserve):,} more"
        remarks[0] += "."
    if search.adaptive and any(len(b.points) < b.budget for b in search.branches.values()):
        sampler = spec.sampler.upper()
        remarks.append(
            f"{sampler} has not chosen all its points yet, so the plan assumes random ones."
        )
    remarks += [branch.invalid_note() for branch in search.branches.values() if branch.invalid]
    if search.prunes:
        remarks.append("Pruning may bring the cost below the lower bounds.")
    return estimate(plans, store, trials, optional), remarks


def _format_range(
    values: Range, formatter: Callable[[float], str], unknown: str = "not known"
) -> str:
    """Format both bounds, or only the lower one if there is no upper bound.

    Return `unknown` if there is no upper bound and the lower bound prints as zero.
    """
    low = formatter(values.low)
    if values.high is None:
        return unknown if low == formatter(0) else f"at least {low}"
    high = formatter(values.high)
    return low if low == high else f"{low} to {high}"


def _format_count(number: float) -> str:
    return f"{number:,.0f}"


def _format_amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2g}"
