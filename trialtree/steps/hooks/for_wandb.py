"""Records what a script logs to W&B, and lets it run without an account or a network.

W&B's own files can't serve for that: their format is private, and they lag behind the script.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from . import WANDB_VARIABLE, journal, variables

_steps: dict[str, int] = {}
"""The step that the next row of each run gets, by the run's id."""
_summaries: dict[int, str] = {}
"""The id of the run to which each summary object belongs."""
_read: set[str] = set()


def hook(wandb: Any) -> None:
    """Wrap the functions with which a script starts a run, logs and reads its config."""
    if not hasattr(wandb, "sdk"):  # It is a module of the user's with the same name.
        return
    os.environ.setdefault("WANDB_DIR", variables[WANDB_VARIABLE])
    # Otherwise a login that fails, as it is meant to without an account, is reported to W&B.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    wandb.init, wandb.login = _init(wandb, wandb.init), _login(wandb, wandb.login)
    run, config = wandb.sdk.wandb_run.Run, wandb.sdk.wandb_config.Config
    _after(run, "log", _logged)
    _after(run, "define_metric", _defined)
    _after(wandb.sdk.wandb_summary.SummaryDict, "update", _summarised)
    for name in ("__getitem__", "__getattr__", "get", "items", "as_dict", "_as_dict", "as_static"):
        _note_reads(config, name)


def _init(wandb: Any, init: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(init)
    def starting(*arguments: Any, **named: Any) -> Any:
        mode = named.get("mode") or os.environ.get("WANDB_MODE")
        if mode == "disabled" and journal.is_first_rank():
            named["mode"] = mode = "offline"  # A disabled run drops what it is given.
        try:
            run = init(*arguments, **named)
        except (wandb.errors.UsageError, wandb.errors.CommError) as error:
            if mode == "offline":
                raise
            print(f"trialtree: W&B runs offline, because of this: {error}", file=sys.stderr)
            os.environ["WANDB_MODE"] = named["mode"] = "offline"
            if wandb.run is None:
                wandb.teardown()
            run = init(*arguments, **named)
        _summaries[id(run.summary)] = run.id
        return run

    return starting


def _login(wandb: Any, login: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(login)
    def trying(*arguments: Any, **named: Any) -> Any:
        try:
            return login(*arguments, **named)
        except (wandb.errors.UsageError, wandb.errors.CommError) as error:
            print(f"trialtree: W&B is not logged in, because of this: {error}", file=sys.stderr)
            return False

    return trying


def _after(owner: Any, name: str, record: Callable[..., None]) -> None:
    """Make a method also call `record`, with the same arguments by position or name."""
    method = getattr(owner, name)
    signature = inspect.signature(method)

    @functools.wraps(method)
    def recording(*arguments: Any, **named: Any) -> Any:
        result = method(*arguments, **named)
        if journal.is_first_rank():
            given = signature.bind(*arguments, **named).arguments
            record(*list(given.values())[:2], given)
        return result

    setattr(owner, name, recording)


def _logged(run: Any, data: Any, given: dict[str, Any]) -> None:
    step, commit = given.get("step"), given.get("commit")
    at = _steps.get(run.id, 0) if step is None else int(step)
    commits = step is None if commit is None else commit
    _steps[run.id] = max(at + bool(commits), _steps.get(run.id, 0))
    if row := dict(journal.scalars(data)):
        journal.write("wandb", run.id, row=row, step=at, numbered=step is not None)


def _defined(run: Any, name: str, given: dict[str, Any]) -> None:
    axis, rule = given.get("step_metric"), given.get("summary")
    if rule == "best":
        rule = "max" if given.get("goal") == "maximize" else "min"
    journal.write("wandb", run.id, define=name, step_metric=getattr(axis, "name", axis), rule=rule)


def _summarised(summary: Any, data: Any, given: dict[str, Any]) -> None:
    if id(summary) in _summaries:
        journal.write("wandb", _summaries[id(summary)], summary=dict(journal.scalars(data)))


def _note_reads(config: Any, name: str) -> None:
    """Record which keys the script reads, so that a setting that it ignores is noticed."""
    method = vars(config).get(name)
    if method is None:
        return

    @functools.wraps(method)
    def reading(self: Any, *arguments: Any) -> Any:
        key = str(arguments[0]) if arguments else "*"
        caller = str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0]
        if key not in _read and caller != "wandb":
            _read.add(key)
            journal.write("wandb", "", read=key)
        return method(self, *arguments)

    setattr(config, name, reading)
