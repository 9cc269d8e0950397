"""A plan as `trialtree plan` and every sweep show it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trialtree.core.console import duration, size
from trialtree.core.errors import InputError
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.workflows.cost.estimate import Estimate, Range, estimate

if TYPE_CHECKING:
    from trialtree.search.searcher import Searcher

MOST_REASONS = 5


@dataclass(frozen=True)
class CostSummary:
    cost: Estimate
    group_spec: WorkerGroupSpec
    price: Range | None
    remarks: list[str]

    def as_json(self) -> dict[str, Any]:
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
            "price": self.price and self.price._asdict(),
            "untimed": cost.untimed,
            "not_reused": cost.not_reused,
            "remarks": self.remarks,
        }

    def text(self) -> str:
        cost, group_spec = self.cost, self.group_spec
        to_run = cost.trials - cost.stored_trials
        rows = [("Trials", f"{cost.trials:,}: {cost.stored_trials:,} stored, {to_run:,} to run")]
        stages = f"{cost.stored_stages:,} stored, {_span(cost.stages, _count)} to run"
        if cost.stages.high == 0:
            rows.append(("Stages", stages))
        else:
            groups = f"{group_spec.capacity} worker group{'s' * (group_spec.capacity > 1)}"
            price = "give --price, for an hour of " + (
                "one GPU" if group_spec.gpus else "this machine"
            )
            rows += [
                ("Stages", f"{stages}; training: {_span(cost.training_stages, _count)}"),
                ("Time", f"{_span(cost.seconds, duration)} ({groups}, start-up not counted)"),
                ("GPU-hours", _span(cost.gpu_hours, _amount) if group_spec.gpus else "none"),
                ("Disk", _span(cost.disk_bytes, size)),
                ("Price", _span(self.price, "{:,.2f}".format) if self.price else price),
            ]
        reasons = cost.not_reused[:MOST_REASONS]
        if len(cost.not_reused) > MOST_REASONS:
            reasons.append(f"and {len(cost.not_reused) - MOST_REASONS} more; see plan --json")
        rows += [("" if i else "Not reused", reason) for i, reason in enumerate(reasons)]
        lines = [f"  {name:12}{value}" for name, value in rows]
        return "\n".join(["Plan", *lines, *(f"  {remark}" for remark in self.remarks)])


def cost_summary(
    plan: Plan, search: "Searcher | None", store: Store, price: float | None
) -> CostSummary:
    cost, remarks = (
        _of_search(search, store) if search else (estimate([plan], store, plan.trials), [])
    )
    if cost.stages.high is not None and cost.stages.low < cost.stages.high:
        remarks.append("The low ends hold if open decisions all agree, the high ends if none do.")
    if cost.unseen:
        remarks.append(
            f"The plan can't see beyond {', '.join(cost.unseen)}, so it has no high ends. "
            "A sketch of the stage would help, and so would a finished trial."
        )
    if cost.untimed:
        remarks.append(
            f"Not timed yet with this model and hardware: {', '.join(cost.untimed)}. "
            "`trialtree plan --smoke` times stages on a few steps."
        )
    if cost.from_smoke:
        remarks.append("Some times are scaled up from a smoke run, and are rough.")
    hours = cost.gpu_hours if plan.group_spec.gpus else cost.seconds.times(1 / 3600)
    return CostSummary(
        cost, plan.group_spec, None if price is None else hours.times(price), remarks
    )


def _of_search(search: "Searcher", store: Store) -> tuple[Estimate, list[str]]:
    from trialtree.search import confirmation

    trials, spec, plans = search.expected_trials()(), search.spec, [search.plan]
    points = sum(branch.budget for branch in search.branches.values())
    remarks = [f"A {spec.sampler} search of {points:,} points, in {len(trials):,} trials."]
    perhaps = []
    if spec.confirm_seeds:
        known = search.stored_winners()
        guess = dict.fromkeys(search.branches, search.space.corner(1))
        try:
            confirming = confirmation.plan_of(
                confirmation.sweep_of(search, known or guess), search
            )
        except InputError:
            if known:
                raise
            # The corner may be no valid config. The test data must be there in any case.
            guess = {variant: branch.default for variant, branch in search.branches.items()}
            confirming = confirmation.plan_of(confirmation.sweep_of(search, guess), search)
        plans.append(confirming)
        certain = [t for t in confirming.trials if known or t.axes["variant"] in search.branches]
        trials, perhaps = trials + certain, [t for t in confirming.trials if t not in certain]
        more = f", and {len(perhaps)} more if another point beats the default" if perhaps else ""
        remarks[0] += f" The confirmation takes {len(certain)}{more}."
    if search.adaptive and any(len(b.points) < b.budget for b in search.branches.values()):
        remarks.append("Random points stand in for those that TPE has yet to choose.")
    if search.prunes:
        remarks.append("Pruning may take the cost below the low ends.")
    return estimate(plans, store, trials, perhaps), remarks


def _span(values: Range, form: Callable[[float], str]) -> str:
    if values.high is None:
        return f"at least {form(values.low)}" if form(values.low) != form(0) else "not known"
    low, high = form(values.low), form(values.high)
    return low if low == high else f"{low} to {high}"


def _count(number: float) -> str:
    return f"{number:,.0f}"


def _amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2g}"
