"""Gives torch a stage's threads when it is imported, so that no stage has to wait for that."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trialtree.processes import import_hooks


@contextmanager
def prepared(threads: int) -> Iterator[None]:
    """Prepare torch now if it has been imported, and otherwise when the block imports it."""

    def prepare(torch: Any) -> None:
        torch.set_num_threads(threads)

    if torch := sys.modules.get("torch"):
        prepare(torch)
    import_hooks.after["torch"].append(prepare)
    try:
        yield
    finally:
        import_hooks.after["torch"].remove(prepare)
