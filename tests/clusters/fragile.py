"""A trainable for nodes that fail. Each node's name is in a variable that is never an input."""

import os
import signal
import subprocess
import time
from pathlib import Path

from trialtree import Config, checkpoint, stage

NODE = os.environ.get("TRIALTREE_TEST_NODE")
if NODE and Path(f"/tmp/crashes-{NODE}").exists():  # The scenario has a private /tmp.
    with open("/tmp/tt-calls", "a") as calls:
        calls.write(f"crash {NODE}\n")
    os.kill(os.getpid(), signal.SIGKILL)


class Fragile(Config):
    task: str


def note(what):
    with open("/tmp/tt-calls", "a") as calls:
        calls.write(f"{what} {NODE}\n")


@stage
def drained(seed: int) -> int:
    """Save a checkpoint and have this node drained, or return what was saved."""
    saved = checkpoint()
    note("drained")
    if (value := saved.load()) is None:
        saved.save(seed + 41)
        os.kill(int(Path(f"/tmp/{NODE}.pid").read_text()), signal.SIGTERM)
        time.sleep(600)
    return value


@stage
def scored(seed: int) -> int:
    """Run a program that only some nodes have. These are slower than those that lack it."""
    note("scored")
    printed = subprocess.run(["scorer", str(seed)], capture_output=True, check=True).stdout
    while "scored bad" not in Path("/tmp/tt-calls").read_text():
        time.sleep(0.2)
    return int(printed)


@stage
def broken(seed: int) -> int:
    note(f"broken {seed}")
    raise (ValueError if seed == 1 else RuntimeError)("a planned fault")


@stage
def plain(seed: int) -> int:
    note("plain")
    return seed


def run(config: Fragile, seed: int):
    stages = {"drained": drained, "scored": scored, "broken": broken, "plain": plain}
    return {"score": stages[config.task](seed)}
