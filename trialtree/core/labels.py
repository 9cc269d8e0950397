"""The labels under which a trial's stage calls and their curves appear."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_scope: ContextVar[str] = ContextVar("scope", default="")
_parts: ContextVar[Counter[str] | None] = ContextVar("parts", default=None)
"""The number of calls that each stage has had in the `one_run` block, by scoped name."""


@contextmanager
def unscoped() -> Iterator[None]:
    """Run the block outside any `scope` or `one_run`."""
    scope_token, parts_token = _scope.set(""), _parts.set(None)
    try:
        yield
    finally:
        _scope.reset(scope_token)
        _parts.reset(parts_token)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefix the labels of the stages called in the block with `name`.

    Labels appear in curves and in the progress display, as in `name/stage/loss`. Scopes can be
    nested, and have no effect on which stages are shared.

    >>> for task in ("e2e", "hotel"):
    ...     with scope(task):
    ...         weights = train(weights, data[task])  # doctest: +SKIP
    """
    token = _scope.set(_within_scope(name))
    try:
        yield
    finally:
        _scope.reset(token)


@contextmanager
def one_run() -> Iterator[None]:
    """Treat the block's calls of a stage as the parts of one run, which has one set of curves.

    The second call is labelled `stage-part.2`, and its metrics extend the curves `stage/metric`.
    Like `scope`, this has no effect on which stages are shared.

    >>> state = None
    >>> with one_run():
    ...     for epoch in range(3):
    ...         state = train_epoch(state, epoch)  # doctest: +SKIP
    """
    token = _parts.set(Counter())
    try:
        yield
    finally:
        _parts.reset(token)


def scoped(name: str) -> str:
    """Return the label of a stage's next call, as in `outer/inner/name` or `name-part.2`."""
    label = _within_scope(name)
    if (parts := _parts.get()) is None:
        return label
    parts[label] += 1
    return label if parts[label] == 1 else f"{label}-part.{parts[label]}"


def run_of(label: str) -> str:
    """Return the label of the first part of the run to which a labelled call belongs."""
    return re.sub(r"-part\.\d+(?=(-\d+)?$)", "", label)


def _within_scope(name: str) -> str:
    return f"{_scope.get()}/{name}".removeprefix("/")
