"""A user's trainable that counts until the scenario lets it end, and saves when it is asked to."""

import json
import os
import socket
import time
from pathlib import Path

from trialtree import Config, checkpoint, stage

NOTES = "TRIALTREE_TEST_NOTES"
"""The variable that names the folder through which the scenario watches and releases stages."""


class Counter(Config):
    factor: int = 1


@stage
def count(seed: int) -> int:
    saves, notes = checkpoint(), Path(os.environ[NOTES])
    start = counted = saves.load() or 0
    seen = {"host": socket.gethostname(), "start": start}
    print(f"counting on {seen['host']}")
    (notes / f"{seed}.json").write_text(json.dumps(seen))
    while not (notes / "released").exists():
        counted += 1
        time.sleep(0.5)
        if saves.due():
            saves.save(counted)
    return seed


def run(config: Counter, seed: int):
    return {"test/score": count(seed) * config.factor}


def write(folder):
    """Write this module and its sweep file to `folder`."""
    (folder / "counter.py").write_text(Path(__file__).read_text())
    (folder / "count.yaml").write_text(
        "trainable: counter:run\nseeds: [1, 2]\nresources: {gpus: 0}\n"
    )
