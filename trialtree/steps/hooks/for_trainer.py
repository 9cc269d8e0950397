"""Records what Hugging Face's Trainer logs, whatever its `report_to` says."""

from __future__ import annotations

import functools
import re
import uuid
from typing import Any

from . import journal


def hook(module: Any) -> None:
    """Wrap the handler through which every Trainer calls its callbacks, and `evaluate`."""
    call_event, evaluate = module.CallbackHandler.call_event, module.Trainer.evaluate

    @functools.wraps(call_event)
    def recording(self: Any, event: str, args: Any, state: Any, *more: Any, **named: Any) -> Any:
        if event in ("on_log", "on_train_end") and state.is_world_process_zero:
            _run_of(self).record(event, args, state, named.get("logs"))
        return call_event(self, event, args, state, *more, **named)

    @functools.wraps(evaluate)
    def evaluating(self: Any, *arguments: Any, **named: Any) -> Any:
        data = arguments[0] if arguments else named.get("eval_dataset")
        run = _run_of(self.callback_handler)
        is_own = data is None or data is self.eval_dataset or isinstance(data, (str, dict))
        run.has_other_data = not (is_own or self.is_in_train)
        try:
            return evaluate(self, *arguments, **named)
        finally:
            run.has_other_data = False

    module.CallbackHandler.call_event, module.Trainer.evaluate = recording, evaluating


class _Run:
    """The logs of one Trainer."""

    def __init__(self) -> None:
        self.name, self.has_other_data = uuid.uuid4().hex, False
        self._evaluated: int | None = None

    def record(self, event: str, args: Any, state: Any, logs: Any) -> None:
        if event == "on_train_end":
            best = re.search(r"checkpoint-(\d+)/?$", state.best_model_checkpoint or "")
            kept = int(best.group(1)) if best and args.load_best_model_at_end else None
            journal.write("trainer", self.name, kept=kept)
            return
        row, step = dict(journal.scalars(logs)), state.global_step
        if "eval_runtime" in row and not self.has_other_data:
            self._evaluated = step
        elif "eval_runtime" in row and self._evaluated is not None:
            # It rivals the last value of the validation curve, and must not pass for a later one.
            step = self._evaluated
        journal.write("trainer", self.name, row=row, step=step, numbered=True)


def _run_of(handler: Any) -> _Run:
    run: _Run = vars(handler).setdefault("_trialtree_run", _Run())
    return run
