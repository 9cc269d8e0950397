"""Runs a sweep's trials as Ray Tune trials, each a light driver beside the shared workers."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray
from ray import tune

from trialtree import events
from trialtree.cluster.hub import Hub
from trialtree.cluster.local import DRIVER
from trialtree.cluster.pool import Pool
from trialtree.execution import Job, run_trial
from trialtree.plan import Trial

DRIVERS_PER_GROUP = 2
"""More than one, since drivers often wait for the same stage."""
IDLE_SECONDS = 120.0
POLL_SECONDS = 0.25


def run_trials(
    job: Job,
    trials: Sequence[Trial],
    scratch: Path,
    observe: Callable[[list[events.Event]], None],
) -> None:
    """Return when every trial has ended. `observe` gets the news, from another thread."""
    hub = ray.remote(num_cpus=0, max_concurrency=100_000)(Hub).remote(
        job.slot.workers, IDLE_SECONDS
    )
    pool = Pool(job, hub, scratch)
    done = threading.Event()

    def watch() -> None:
        left, last = {trial.id for trial in trials}, False
        while not last:
            last = done.wait(POLL_SECONDS)
            news, waiting = ray.get(hub.poll.remote())
            left -= {event.trial for event in news if isinstance(event, events.TrialEnded)}
            # Groups are slow to start, so all that may be needed start at once.
            pool.tend(min(job.slot.capacity, len(left)) if waiting and not last else 0)
            observe(news)

    tuner = tune.Tuner(
        tune.with_resources(
            tune.with_parameters(_drive, job=job, trials={t.id: t for t in trials}, hub=hub),
            tune.PlacementGroupFactory([{DRIVER: 1}]),
        ),
        param_space={"trial": tune.grid_search([trial.id for trial in trials])},
        tune_config=tune.TuneConfig(
            max_concurrent_trials=DRIVERS_PER_GROUP * job.slot.capacity + 1, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            failure_config=tune.FailureConfig(max_failures=1),
            verbose=0,
        ),
    )
    with ThreadPoolExecutor(1) as thread:
        watcher = thread.submit(watch)
        # Without the watcher no worker would start, and the drivers would wait for ever.
        watcher.add_done_callback(lambda future: future.exception() and ray.kill(hub))
        try:
            tuner.fit()
        finally:
            done.set()
        watcher.result()


def _drive(config: dict[str, str], job: Job, trials: dict[str, Trial], hub: Any) -> None:
    job.enter()
    run_trial(
        job,
        trials[config["trial"]],
        compute=lambda request: ray.get(hub.compute.remote(request)),
        emit=lambda event: ray.get(hub.emit.remote(event)),
    )
