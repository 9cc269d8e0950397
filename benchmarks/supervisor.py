"""Times a step that opens many files, plainly and under the supervisor.

    python -m benchmarks.supervisor [FILES]

`supervised` is the program alone, and `stored` includes hashing its inputs and storing its result.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from trialtree.store.store import Store

REPEATS = 5
SCRIPT = """\
import json, os, sys, time
start, total = time.perf_counter(), 0
for name in sorted(os.listdir("data")):
    with open(os.path.join("data", name)) as file:
        total += len(json.load(file)["text"].split())
scores = {"words": total, "seconds": time.perf_counter() - start}
json.dump(scores, open(sys.argv[1] + "/metrics.json", "w"))
"""


def main(files: int = 50_000) -> None:
    """Print the median seconds of each way, and its ratio to the plain run."""
    with tempfile.TemporaryDirectory() as name:
        (data := Path(name, "data")).mkdir()
        for number in range(files):
            (data / f"{number}.json").write_text(json.dumps({"text": f"word {number} " * 200}))
        Path(name, "read.py").write_text(SCRIPT)
        seeds = list(range(REPEATS))
        sweep = f"command: {sys.executable} read.py {{out}} {{seed}}\nseeds: {seeds}\n"
        Path(name, "files.yaml").write_text(sweep)
        (out := Path(name, "out")).mkdir()
        time.sleep(2)  # The hashes of files that have only just changed are not remembered.
        plain = []
        for _ in seeds:
            start = time.perf_counter()
            subprocess.run([sys.executable, "read.py", out], cwd=name, check=True)
            plain.append(time.perf_counter() - start)
        command = [sys.executable, "-m", "trialtree", "sweep", "files.yaml", "--debug", "--home=h"]
        subprocess.run(command, cwd=name, check=True, capture_output=True)
        store = Store(Path(name, "h", "store"))
        keys = {os.path.basename(e.name)[:-5]: e for e in store.records_in("stages")}
        supervised = [record.seconds for key in keys if (record := store.stage(key))]
        ends = sorted(Path(name, "h", "store", e.name).stat().st_mtime for e in keys.values())
        stored = [later - earlier for earlier, later in pairwise(ends)]
    for way, seconds in {"plain": plain, "supervised": supervised, "stored": stored}.items():
        median = statistics.median(seconds)
        print(f"{way:12}{median:6.2f} s {median / statistics.median(plain):5.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
