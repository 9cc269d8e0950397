"""Which of a sweep's trials the user has seen, and when. The tests of claims allow for that."""

import itertools
import math
from collections import defaultdict

from trialtree.core.trial import label
from trialtree.planning import sweep_file
from trialtree.store.records import Look, TrialRef
from trialtree.store.sweep_reader import StoredSweep


def key_of(trial: TrialRef) -> str:
    """Return the name by which a look lists a trial."""
    return f"{trial.id}/{trial.version}"


def looks_at(sweep: StoredSweep) -> list[Look]:
    """Return the recorded looks, and a last one that has all the trials which they lack."""
    record = sweep.record
    seen = {key for look in record.looks for key in look.trials}
    # The clocks of two machines may disagree about the order of the commands.
    time = max([record.time, *(math.nextafter(look.time, math.inf) for look in record.looks)])
    rest = [key for key in map(key_of, record.trials) if key not in seen]
    return [*record.looks, Look(time, sweep_file.stored(record).rounds, rest)]


def looks_so_far(sweep: StoredSweep) -> list[Look]:
    """Return the looks that a command which continues a sweep must record.

    Whatever the sweep's report can test counts as seen, whether or not it was printed. Listed
    seeds are tested only when all have finished, so a stopped command uses up no look.
    """
    *looks, last = looks_at(sweep)
    spec, unseen = sweep_file.stored(sweep.record), set(last.trials)
    if spec.search:
        return looks
    repeats: dict[tuple[str, ...], list[TrialRef]] = defaultdict(list)
    for trial in sorted(sweep.record.trials, key=lambda t: spec.all_seeds.index(t.axes["seed"])):
        if key_of(trial) in unseen:
            repeats[tuple(label(v) for k, v in trial.axes.items() if k != "seed")].append(trial)

    def is_finished(trial: TrialRef) -> bool:
        record = sweep.store.trial(trial.id, trial.version)
        return record is not None and record.status == "finished"

    seen: list[str] = []
    for trials in repeats.values():
        finished = list(itertools.takewhile(is_finished, trials))
        if spec.rounds or finished == trials:
            seen += map(key_of, finished)
    return [*looks, last._replace(trials=seen)] if seen else looks
