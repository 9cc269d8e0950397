"""Measures four large jobs, at their size and at a tenth of it, to show how their costs grow.

    python -m benchmarks.large [--only KEY ...] [--scales 0.1 1]

Run it on an otherwise idle Linux machine, with 10 GB free on a disk that holds `TMPDIR`.
"""

import argparse
import json
import mmap
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

START = "import json, os, sys\n*words, out = sys.argv[1:]\n"
END = "json.dump({'loss': 1}, open(out + '/metrics.json', 'w'))\n"
MAKE = """\
for part in range(3):
    with open(f"{out}/{part}.bin", "wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(int(words[0]) // 3))
"""
USE = """\
for part in range(3):
    with open(f"{words[0]}/{part}.bin", "rb") as file:
        while file.read(10**6):
            pass
"""
PRINT = """\
for first in range(0, int(words[0]) * 10_000, 1000):
    steps = range(first + 1, first + 1001)
    print("\\n".join(f"step {n:9} loss {1 / n:.6f} ".ljust(99, ".") for n in steps))
print("accuracy 0.5")
"""
OPTIONS = """\
import argparse
parser = argparse.ArgumentParser()
for name in ("--lr", "--seed", "--out"):
    parser.add_argument(name)
parser.parse_args()
"""
TRAIN = """\
import torch, transformers

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1000, int(words[0]) * 250, bias=False)

    def forward(self, x):
        return {"loss": self.layer(x).square().mean()}

arguments = transformers.TrainingArguments(
    out, num_train_epochs=10, save_strategy="epoch", report_to="none", use_cpu=True
)
trainer = transformers.Trainer(Model(), arguments, train_dataset=[{"x": torch.ones(1000)}])
trainer.train()
trainer.save_model()
"""


def folder(place: Path, scale: float) -> dict[str, float]:
    """Return how often a folder of 3 GB is written when eight later steps name it."""
    megabytes = round(1000 * scale) * 3
    steps = {
        "make": f"python make.py {megabytes} {{out}}",
        "use": "python use.py {make} {n} {out}",
    }
    _write(place, {"steps": steps, "grid": {"n": list(range(8))}}, make=MAKE, use=USE)
    before = _bytes_written()
    seconds = _run(place, "sweep", "s.yaml")
    written = (_bytes_written() - before) / 10**6
    return {"megabytes": megabytes, "times_written": written / megabytes, "seconds": seconds}


def printing(place: Path, scale: float) -> dict[str, float]:
    """Return the seconds that 200 MB of output add to a sweep, and to the plain script."""
    megabytes, sweeps, plain = round(200 * scale), [], []
    for size in (0, megabytes):
        step = {"run": f"python t.py {size} {{out}}", "metrics": r"accuracy (?P<accuracy>\S+)"}
        _write(own := place / str(size), {"command": step}, t=PRINT)
        sweeps.append(_run(own, "sweep", "s.yaml"))
        start = time.perf_counter()
        with open(own / "log", "w") as log:
            subprocess.run([sys.executable, own / "t.py", str(size), own], stdout=log, check=True)
        plain.append(time.perf_counter() - start)
    return {"megabytes": megabytes, "seconds": sweeps[1] - sweeps[0], "plain": plain[1] - plain[0]}


def plan(place: Path, scale: float) -> dict[str, float]:
    """Return the seconds of a plan of 5,000 trials of a script, and its ratio to one of five."""
    rates, seconds = round(1000 * scale), []
    for count in (1, 1, rates):  # The first fills the caches.
        sweep = {"command": "python t.py --lr {lr} --seed {seed} --out {out}"}
        axes = {"grid": {"lr": [(n + 1) / 1000 for n in range(count)]}, "seeds": [1, 2, 3, 4, 5]}
        _write(place, sweep | axes, t=OPTIONS)
        seconds.append(_run(place, "plan", "s.yaml"))
    return {"trials": 5 * rates, "seconds": seconds[2], "times_five": seconds[2] / seconds[1]}


def checkpoints(place: Path, scale: float) -> dict[str, float]:
    """Return the store's size after ten epochs of Trainer and after `gc`, in models of 100 MB."""
    megabytes, sizes = round(100 * scale), []
    _write(place, {"command": f"python t.py {megabytes} {{out}}"}, t=TRAIN)
    for command in (["sweep", "s.yaml"], ["gc", "--yes"]):
        seconds = _run(place, *command)
        stored = sum(path.stat().st_size for path in (place / "home/store").rglob("*"))
        sizes.append(stored / 10**6 / megabytes)
    return {
        "megabytes": megabytes,
        "stored": sizes[0],
        "after_gc": sizes[1],
        "gc_seconds": seconds,
    }


JOBS: dict[str, Callable[[Path, float], dict[str, float]]] = {
    job.__name__: job for job in (folder, printing, plan, checkpoints)
}


def _write(place: Path, sweep: dict[str, Any], **scripts: str) -> None:
    place.mkdir(exist_ok=True)
    (place / "s.yaml").write_text(json.dumps(sweep).replace("python ", f"{sys.executable} "))
    for name, code in scripts.items():
        (place / f"{name}.py").write_text(code if code is OPTIONS else START + code + END)


def _run(place: Path, *arguments: str) -> float:
    """Run a command of trialtree, and return its seconds."""
    command, start = [sys.executable, "-m", "trialtree", *arguments], time.perf_counter()
    subprocess.run([*command, "--home=home"], cwd=place, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def _bytes_written() -> int:
    """Return what all processes have written to files, including files that were soon deleted."""
    pages = re.findall(r"nr_dirtied (\d+)", Path("/proc/vmstat").read_text())
    return int(pages[0]) * mmap.PAGESIZE


def main() -> int:
    """Print a line of JSON for each job and scale. Return 1 if any has failed."""
    parser = argparse.ArgumentParser("python -m benchmarks.large", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--scales", nargs="+", type=float, default=[0.1, 1])
    options, status = parser.parse_args(), 0
    for key, scale in ((key, scale) for key in options.only for scale in options.scales):
        try:
            with TemporaryDirectory() as name:
                found = {k: round(value, 2) for k, value in JOBS[key](Path(name), scale).items()}
            print(json.dumps({"job": key} | found), flush=True)
        except subprocess.CalledProcessError:
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
