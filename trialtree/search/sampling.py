"""Draws candidate points with Optuna's samplers, from an in-memory copy of what is known."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import optuna
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from trialtree.search.space import Params, Space
from trialtree.sweep_file.search_spec import Search
from trialtree.values import codec

ADAPTIVE = ("tpe", "gp")
"""The samplers that learn from earlier points."""
GP_DRAWS, DRAWS, MAX_DRAWS = 3, 20, 1000
"""The attempts at a new, valid point: by the GP, by others, and at random in a large space."""
FAILURE_WEIGHT = 3
"""The number of bad points that a failed one counts as for TPE.

TPE favours whatever it has seen little of, so it would return to a failure that counted once.
"""


def draws(
    spec: Search,
    space: Space,
    index: int,
    history: Sequence[FrozenTrial] = (),
    invalid: Sequence[Params] = (),
) -> Iterator[Params]:
    """Yield candidates for the point with this index, until the caller accepts one.

    The GP falls back on TPE, and TPE on random sampling, which is all there is without `history`.
    """
    # The seed depends on the point's index, so that a resumed search draws the same points.
    seed = int(codec.digest([spec.seed, index])[:8], 16)
    ended = [trial for trial in history if trial.state.is_finished()]
    can_learn = any(trial.state == TrialState.COMPLETE for trial in ended)
    if spec.sampler in ADAPTIVE and can_learn and len(ended) >= spec.random_points:
        # Invalid points are cheap to find, and must not swamp those that were trained.
        refused = [
            create_trial(state=TrialState.FAIL, params=p, distributions=space.distributions_of(p))
            for p in invalid[-len(ended) :]
        ]
        known = [*refused, *history]
        if spec.sampler == "gp":
            others = TPESampler(seed=seed, n_startup_trials=0)
            gp = GPSampler(
                seed=seed,
                n_startup_trials=0,
                independent_sampler=others,  # For the conditional parameters.
                warn_independent_sampling=False,
            )
            yield from itertools.islice(_ask(gp, spec, space, _for_gp(known, spec)), GP_DRAWS)
        with warnings.catch_warnings(action="ignore"):
            tpe = TPESampler(seed=seed, n_startup_trials=0, group=bool(space.conditions))
        yield from itertools.islice(_ask(tpe, spec, space, _for_tpe(known)), DRAWS)
    attempts = MAX_DRAWS if space.size > MAX_DRAWS else DRAWS
    yield from itertools.islice(_ask(RandomSampler(seed), spec, space, ()), attempts)


def sobol(spec: Search, space: Space, budget: int) -> Iterator[Params]:
    """Yield a scrambled Sobol sequence, with points to spare for repeated and invalid ones.

    Optuna's `QMCSampler` would draw lists at random, and could not skip a point.
    """
    from scipy.stats import qmc

    names = list(space.dimensions)
    sequence = qmc.Sobol(len(names), seed=spec.seed)

    def point(shares: Sequence[float]) -> Params:
        return space.point(
            lambda name: space.dimensions[name].at(float(shares[names.index(name)]))
        )

    return map(point, sequence.random_base2((DRAWS * budget + MAX_DRAWS).bit_length()))


def _ask(
    sampler: BaseSampler, spec: Search, space: Space, known: Sequence[FrozenTrial]
) -> Iterator[Params]:
    """Yield a sampler's draws. Each stays running in the copy, so that the next one avoids it."""
    copy = optuna.create_study(sampler=sampler, directions=list(spec.objectives.values()))
    copy.add_trials(known)

    def draw(trial: optuna.Trial) -> Params:
        return space.point(lambda name: space.dimensions[name].suggest(trial, name))

    while True:
        with warnings.catch_warnings(action="ignore"):
            params = draw(copy.ask())
        yield params


def _for_tpe(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Pass failed points as running ones, which TPE counts as bad. It ignores failed trials."""
    known = []
    for trial in trials:
        if trial.state == TrialState.FAIL:
            known += [_like(trial, state=TrialState.RUNNING)] * FAILURE_WEIGHT
        else:
            known.append(trial)
    return known


def _for_gp(trials: Sequence[FrozenTrial], spec: Search) -> list[FrozenTrial]:
    """Give failed and pruned points scores, because the GP sees only complete trials.

    A pruned point gets the worst ones. A failed point breaks a constraint, which a second GP
    learns, and gets the median scores. The worst would hide good points next to a failure.
    """
    complete = (trial.values for trial in trials if trial.state == TrialState.COMPLETE)
    scores = list(zip(*complete, strict=True))
    worst = [
        min(values) if goal == "maximize" else max(values)
        for values, goal in zip(scores, spec.objectives.values(), strict=True)
    ]
    imputed = {TrialState.PRUNED: worst, TrialState.FAIL: list(map(median, scores))}
    has_failures = any(trial.state == TrialState.FAIL for trial in trials)

    def scored(trial: FrozenTrial) -> FrozenTrial:
        constraints = {"failed": 1.0 if trial.state == TrialState.FAIL else -1.0}
        values = imputed.get(trial.state, trial.values)
        return _like(trial, values=values, constraints=constraints if has_failures else None)

    return [scored(trial) if trial.state.is_finished() else trial for trial in trials]


def _like(trial: FrozenTrial, **outcome: Any) -> FrozenTrial:
    return create_trial(params=trial.params, distributions=trial.distributions, **outcome)
