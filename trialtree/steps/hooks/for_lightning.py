"""Records which checkpoint Lightning's `ModelCheckpoint` has kept as the best."""

from __future__ import annotations

import functools
from typing import Any

from . import journal


def hook(module: Any) -> None:
    """Wrap the method that the callback runs when training ends."""
    on_train_end = module.ModelCheckpoint.on_train_end

    @functools.wraps(on_train_end)
    def ending(self: Any, trainer: Any, *arguments: Any, **named: Any) -> Any:
        result = on_train_end(self, trainer, *arguments, **named)
        # Of several callbacks, this is the one that `ckpt_path="best"` means.
        if self is trainer.checkpoint_callback and trainer.is_global_zero:
            best = dict(journal.scalars({self.monitor: self.best_model_score}))
            journal.write("lightning", "", best=best if self.monitor else {})
        return result

    module.ModelCheckpoint.on_train_end = ending
