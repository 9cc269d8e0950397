"""Which of a sweep's trials the user has seen, and when. The tests of claims allow for that."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping

from trialtree.core.metric_names import is_timing
from trialtree.core.trial import label
from trialtree.store.records import Look, TrialRecord, TrialRef
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema
from trialtree.values import codec


def key_of(trial: TrialRef, records: Mapping[str, TrialRecord]) -> str:
    """Return the name by which a look lists a trial.

    It depends on the scores and not the version, because an edit that changes no score gives no
    new evidence.
    """
    metrics = records[trial.id].metrics
    scores = [(name, metrics[name]) for name in sorted(metrics) if not is_timing(name)]
    return f"{trial.id}/{codec.digest(repr(scores))[:8]}"


def looks_at(sweep: StoredSweep) -> list[Look]:
    """Return the recorded looks, and a last one that has all the trials which they lack."""
    record = sweep.record
    seen = {key for look in record.looks for key in look.trials}
    # The clocks of two machines may disagree about the order of the commands.
    time = max([record.time, *(math.nextafter(look.time, math.inf) for look in record.looks)])
    rest = [key for t in record.trials if (key := key_of(t, sweep.records)) not in seen]
    return [*record.looks, Look(time, schema.stored(record).rounds, rest)]


def looks_so_far(sweep: StoredSweep) -> list[Look]:
    """Return the looks that a command which continues a sweep must record.

    Whatever the sweep's report can test counts as seen, whether or not it was printed. Listed
    seeds are tested only when all have finished, so a stopped command uses up no look.
    """
    if (spec := schema.stored(sweep.record)).search:
        return []
    *looks, last = looks_at(sweep)
    unseen = set(last.trials)
    repeats: dict[tuple[str, ...], list[TrialRef]] = defaultdict(list)
    for trial in sorted(sweep.record.trials, key=lambda t: spec.all_seeds.index(t.axes["seed"])):
        if key_of(trial, sweep.records) in unseen:
            repeats[tuple(label(v) for k, v in trial.axes.items() if k != "seed")].append(trial)
    seen: list[str] = []
    for trials in repeats.values():
        finished = list(
            itertools.takewhile(lambda t: sweep.records[t.id].status == "finished", trials)
        )
        if spec.rounds or finished == trials:
            seen += [key_of(trial, sweep.records) for trial in finished]
    return [*looks, last._replace(trials=seen)] if seen else looks
