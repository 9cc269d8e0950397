"""The functions that a running trainable or stage calls. Outside a sweep, they store nothing."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from trialtree.core.stage import Checkpoint, current_context
from trialtree.values.blob import as_artifact
from trialtree.values.folder import Folder


def log_metrics(metrics: Mapping[str, float], step: int = 0) -> None:
    """Add the value of each metric at `step` to its curve.

    Call it from a trainable or a stage. A stage's curves are stored with its result, and appear as
    `scope/stage/metric` in every trial that uses the stage.

    >>> log_metrics({"loss": 0.25, "valid/accuracy": 0.9}, step=100)
    """
    current_context().log_metrics({name: float(value) for name, value in metrics.items()}, step)


def log_artifact(name: str, value: Any) -> None:
    """Store a blob, string, bytes or JSON value with the trial, as the file `name`.

    The files of a `Folder` are stored below `name`.

    `name` must be a relative path. Only a trainable can call this: a stage must return the value
    to the trainable instead.

    >>> log_artifact("scores.json", {"e2e": 48.2})
    """
    if isinstance(value, Folder):
        for file in value.names:
            current_context().log_artifact(f"{name}/{file}", value.blob(file))
    else:
        current_context().log_artifact(name, as_artifact(value))


def log_progress(fraction: float) -> None:
    """Report the fraction of the trial or stage that is done, from 0 to 1.

    This improves the estimates of running time. In a stage, the first call marks the end of the
    set-up, which is assumed to take the same time however much work follows.
    """
    current_context().log_progress(fraction)


def checkpoint() -> Checkpoint:
    """Return a `Checkpoint` in which a long stage can save its progress.

    If the stage is interrupted, the next attempt can load what was saved. Each call returns a
    separate checkpoint, so a stage can have one for each of its loops. They are deleted when the
    stage's result is committed.

    >>> @stage
    ... def count(to: int) -> int:
    ...     saved = checkpoint()
    ...     for number in range(saved.load() or 0, to):
    ...         if saved.due():
    ...             saved.save(number + 1)
    ...     return to
    """
    return current_context().checkpoint()


def keep_model(handler: str, model: Any) -> None:
    """Record the trial's final model, so that `trialtree gc` keeps its blobs.

    `model` is any value that a stage accepts. `handler` is the name of the module that runs and
    exports it for `trialtree generate` and `trialtree export`. Only a trainable can call this, not
    a stage.
    """
    current_context().keep_model(handler, model)


def depends_on(*paths: str | os.PathLike[str]) -> None:
    """Declare files or folders as inputs of the running stage or trial, before they are read.

    This is needed only for a path that a process outside the stage reads for it, such as a
    server. Whatever the stage and its own programs open is recorded anyway.

    >>> depends_on("data/train.parquet")
    """
    for path in paths:
        sys.audit("trialtree.depends_on", os.fspath(path))


def device() -> str:
    """Return the name of the torch device on which the running stage should compute.

    It is `"cpu"` outside a sweep, in a `"cpu"` stage, and on a worker without a GPU.
    """
    return current_context().device
