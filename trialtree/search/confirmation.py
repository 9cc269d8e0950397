"""Builds the sweep that tests a search's winners on fresh seeds."""

from collections.abc import Iterator, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialtree.core import splits, yaml_writer
from trialtree.core.trial import distinct
from trialtree.planning.plan import Plan
from trialtree.search.branch import Branch
from trialtree.search.doubts import doubts
from trialtree.search.searcher import Searcher
from trialtree.search.space import Params, identity
from trialtree.sweep_file.nested import assign, merge
from trialtree.sweep_file.schema import LoadedSweep, SweepFile
from trialtree.sweep_file.seeds_spec import Rounds
from trialtree.sweep_file.titles import profile_of
from trialtree.sweep_file.tuning_spec import TUNED, Choice, Tuning, in_role
from trialtree.values import codec

HEADER = """\
# Tests the best settings that {name} found, and the settings that it started from.
# To run this sweep: trialtree sweep THIS_FILE
"""


def roles(search: Searcher, branch: Branch, winner: Params) -> dict[str, Params]:
    """Return the points of a branch that are confirmed, by the role in each one's name."""
    trade_offs = enumerate(search.trade_offs(branch), 1)
    return {TUNED: winner} | {f"trade-off {n}": params for n, params in trade_offs}


def folder(search: Searcher) -> Path:
    """Return the folder in the home that holds the search's files."""
    tag = codec.digest([branch.study.name for branch in search.branches.values()])[:6]
    return search.plan.setup.home / "searches" / f"{search.plan.sweep.name}_{tag}"


def winners_of(search: Searcher) -> dict[str, Params]:
    """Return each branch's best point, except for variants of which any branch has none."""
    best = {name: search.best(branch) for name, branch in search.branches.items()}
    lacking = {search.branches[name].variant for name, points in best.items() if not points}
    return {n: best[n][0].params for n, b in search.branches.items() if b.variant not in lacking}


def sweep_of(search: Searcher, winners: dict[str, Params]) -> LoadedSweep:
    """Return the confirmation sweep, which has each variant with and without its winners.

    `winners` has a point for each branch. With several objectives, the sweep also has a few other
    points of each Pareto front.
    """
    plan, spec = search.plan, search.plan.sweep.spec
    variants: dict[str, dict[str, Any]] = {}
    choices = []
    for variant in spec.variants:
        own = [b for b in search.branches.values() if b.variant == variant and b.name in winners]
        if not own:  # Claims must not hold merely because a rival is absent.
            choices.append(Choice(of=variant, variant=variant))
            continue
        variants[variant] = merge(spec.variants[variant] or {}, {})
        for choice, settings in _choices(search, own, winners):
            choices.append(choice)
            changes = variants.setdefault(choice.variant, merge(variants[variant], {}))
            for name, value in settings.items():
                assign(changes, [name] if spec.all_steps else name.split("."), value)
    notes = [note for b in search.branches.values() for note in doubts(b, search.best(b))]
    tuning = Tuning(
        objectives=tuple(search.spec.objectives),
        seeds=spec.all_seeds,
        choices=tuple(choices),
        notes=tuple(notes),
    )
    searched = {
        name: "lowest" if goal == "minimize" else "highest"
        for metric, goal in search.spec.objectives.items()
        for name in (metric, splits.on_test(metric))
    }
    grid = {axis: distinct(axes[axis] for axes in plan.axes) for axis in spec.grid}
    data = {
        "description": f"Results of {plan.sweep.name} after tuning",
        **spec.model_dump(include={"trainable", "steps", "command"}, exclude_defaults=True),
        "folder": str(plan.sweep.folder),
        "config": spec.config,
        "variants": variants,
        "grid": grid,
        "seeds": _seeds(spec, variants, grid),
        "tuning": tuning,
        "resources": spec.resources,
        "table": spec.table.model_copy(update={"best": spec.table.best | searched}),
        **{key: value for key in ("claims", "figures") if (value := getattr(spec, key))},
        "profiles": {plan.sweep.profile: {}} if profile_of(plan.sweep) else {},
    }
    path = folder(search) / f"{folder(search).name}_best.yaml"
    return LoadedSweep(path, plan.sweep.profile, SweepFile.model_validate(data))


def text_of(sweep: LoadedSweep, search: Searcher) -> str:
    """Return the confirmation sweep as the text of a YAML sweep file."""
    data = sweep.spec.model_dump(mode="json", exclude_unset=True)
    return HEADER.format(name=search.plan.sweep.name) + yaml_writer.dump(data)


def plan_of(sweep: LoadedSweep, search: Searcher) -> Plan:
    """Return the plan of the confirmation sweep. Unlike the search, it may use test data."""
    plan = search.plan
    setup = replace(plan.setup, purpose="results")
    return Plan(
        sweep, setup, plan.machine, share=plan.share, store=plan.store, project=plan.project
    )


def _choices(
    search: Searcher, branches: Sequence[Branch], winners: dict[str, Params]
) -> Iterator[tuple[Choice, dict[str, Any]]]:
    """Yield the confirmed points of one variant, each with the changes that it makes everywhere.

    A branch that has fewer trade-offs than another repeats its winner.
    """
    variant, points = branches[0].variant, [roles(search, b, winners[b.name]) for b in branches]
    for role in max(points, key=len):
        chosen = [(b, own.get(role, own[TUNED])) for b, own in zip(branches, points, strict=True)]
        is_new = [identity(params) != identity(branch.default) for branch, params in chosen]
        name = in_role(variant, role) if any(is_new) else variant
        for (branch, params), differs in zip(chosen, is_new, strict=True):
            settings = branch.space.settings(params) if differs else {}
            choice = Choice(
                of=variant,
                role=role,
                variant=name,
                parameters=tuple(params),
                points=len(branch.points),
                **({"at": branch.at, "settings": settings} if branch.at else {}),
            )
            yield choice, {} if branch.at else settings


def _seeds(spec: SweepFile, variants: Sized, grid: dict[str, list[Any]]) -> Rounds | list[int]:
    """Return the seeds that follow those of the search. Rounds need something to compare."""
    assert spec.search
    wanted, first = spec.search.confirm_seeds, max(spec.all_seeds) + 1
    if spec.all_steps and not spec.passes_seed:
        return [first]
    if not isinstance(wanted, Rounds):
        return list(range(first, first + max(wanted, 1)))
    varies = any(len(values) > 1 for values in grid.values())
    if len(variants) > 1 or (varies and (any(spec.claims.values()) or spec.table.reference)):
        return Rounds(min=wanted.min, max=wanted.max, first=(first,))
    return list(range(first, first + wanted.min))
