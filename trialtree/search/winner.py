"""The sweep that sets a search's winners beside the config's own values, on fresh seeds."""

import itertools
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from trialtree import codec, paired, splits, table
from trialtree.plan import Plan, label
from trialtree.records import TrialRecord
from trialtree.search.points import SearchFeed
from trialtree.search.space import Params, identity
from trialtree.sweepfile import Loaded, SweepFile, assign, merge

HEADER = """\
# The best settings that {name} found, beside those that it started from.
# Run it as it is: trialtree sweep THIS_FILE
"""


def tuned(variant: str) -> str:
    return f"{variant} (tuned)"


def folder(search: SearchFeed) -> Path:
    """Where the search's files go."""
    tag = codec.digest([branch.study.name for branch in search.branches.values()])[:6]
    return search.plan.setup.home / "searches" / f"{search.plan.sweep.name}_{tag}"


def sweep_of(search: SearchFeed, winners: dict[str, Params]) -> Loaded:
    """A variant whose winner is its own config has no tuned row."""
    plan, spec = search.plan, search.plan.sweep.spec
    variants: dict[str, dict[str, Any]] = {}
    for variant, params in winners.items():
        variants[variant] = merge(spec.variants[variant] or {}, {})
        if identity(params) != identity(search.branches[variant].default):
            changes = variants[tuned(variant)] = merge(variants[variant], {})
            for name, value in search.space.settings(params).items():
                assign(changes, name.split("."), value)
    fresh = itertools.count(max(spec.seeds) + 1)
    data = {
        "description": f"The winner of {plan.sweep.name}, on seeds that the search never saw",
        "trainable": spec.trainable,
        "folder": str(plan.sweep.folder),
        "config": spec.config,
        "variants": variants,
        "grid": {
            axis: list({label(axes[axis]): axes[axis] for axes in plan.axes}.values())
            for axis in spec.grid
        },
        "seeds": list(itertools.islice(fresh, search.spec.confirm_seeds or 1)),
        "resources": spec.resources,
        "table": spec.table,
        "profiles": {plan.sweep.profile: {}},
    }
    path = folder(search) / f"{folder(search).name}_best.yaml"
    return Loaded(path, plan.sweep.profile, SweepFile.model_validate(data))


def text_of(sweep: Loaded, search: SearchFeed) -> str:
    data = sweep.spec.model_dump(mode="json", exclude_unset=True)
    body = yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return HEADER.format(name=search.plan.sweep.name) + body


def plan_of(sweep: Loaded, search: SearchFeed) -> Plan:
    plan = search.plan
    setup = replace(plan.setup, purpose="results")
    return Plan(sweep, setup, plan.machine, share=plan.share, sources=plan.sources)


def verdicts(search: SearchFeed, records: list[TrialRecord]) -> list[str]:
    """For each variant, what tuning gained on the test data, paired by seed and grid point."""
    returned = {name for record in records for name in record.metrics}
    choices = (splits.on_test(search.spec.metric), *search.plan.sweep.spec.table.metrics)
    metric = next((name for name in choices if name in returned), search.spec.metric)
    values: dict[str, dict[str, float | None]] = {}
    for record in records:
        pair = label([value for axis, value in record.axes.items() if axis != "variant"])
        values.setdefault(record.axes["variant"], {})[pair] = record.metrics.get(metric)
    lines = []
    for variant in filter(values.__contains__, search.branches):
        if tuned(variant) not in values:
            lines.append(f"{variant}: no point beat the config's own values, so they stand alone.")
            continue
        pairs = [(value, values[variant][key]) for key, value in values[tuned(variant)].items()]
        gains = [new - old for new, old in pairs if new is not None and old is not None]
        if len(gains) < len(pairs):
            lacking = len(pairs) - len(gains)
            lines.append(f"{variant}: {lacking} of {len(pairs)} pairs lack {metric}; no verdict.")
            continue
        p = paired.t_test(gains)
        test = "no test is possible" if p is None else f"paired t-test, p = {p:.2g}"
        lines.append(
            f"{variant}: tuning changed {metric} by {table.mean([fmean(gains)], '+')} over "
            f"{len(gains)} pair{'s' * (len(gains) > 1)} ({test})."
            + (" That may be chance." if any(gains) and (p is None or p >= 0.05) else "")
        )
    return lines
