"""Two users of one Unix group share a store. They are numeric ids, with no accounts."""

import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.harness import ROOT
from tests.steps.scripts import Scripts
from trialtree.store.store import Store

ALICE, BOB, LAB = 61001, 61002, 61000
COMMANDS = """
import json, os, sys
from pathlib import Path
from tests.end_to_end.terminal import Terminal
from trialtree.store.store import Store

run = Terminal(Path.cwd(), {})
for line in sys.stdin:
    words, status = json.loads(line)
    done = run(*words, status=status)
    print("answer", json.dumps(done.err if status else done.json), flush=True)
"""
"""Serves one user's commands, so that the libraries are imported only once."""


def reachable(place):
    """Return shell commands that let anyone reach the interpreter and the checkout.

    They cover each closed folder on the way with an open one, so they need a mount namespace.
    """
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, ROOT)}
    closed = {}
    for path in sorted(needed):
        above = [p for p in reversed(path.parents) if not p.stat().st_mode & stat.S_IXOTH]
        closed |= {path: above[0]} if above else {}
    aside = {path: place / f"mount-{number}" for number, path in enumerate(closed)}

    def bind(source, target):
        return [["mkdir", "-p", target], ["mount", "--rbind", source, target]]

    commands = [command for path in closed for command in bind(path, aside[path])]
    commands += [["mount", "-t", "tmpfs", "none", top] for top in set(closed.values())]
    commands += [command for path in closed for command in bind(aside[path], path)]
    return "".join(f"{shlex.join(map(str, command))} && " for command in commands)


class User:
    """A user with a private home and umask, and a copy of the project."""

    def __init__(self, lab, uid):
        home = lab / str(uid)
        self.scripts = Scripts(home / "project", home / "home").two_steps()
        fails = "(out / 'partial').touch()\nassert float(words[3]) < 1\nscore(eval"
        self.scripts.edit("finetune.py", "score(eval", fails)
        self.scripts.edit("s.yaml", "seeds: [1, 2]", "seeds: [1]")
        for path in (home, *home.rglob("*")):
            os.chown(path, uid, uid)
        home.chmod(0o700)
        switch = f"setpriv --reuid {uid} --regid {uid} --groups {LAB}"
        script = f'umask 022; {reachable(lab)} umask 077 && exec {switch} "$@"'
        variables = {"HOME": home, "USER": uid, "PYTHONPATH": ROOT, "XDG_CACHE_HOME": home / "c"}
        variables |= {"TRIALTREE_HOME": self.scripts.home, "TRIALTREE_STORE": lab / "store"}
        self.process = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", COMMANDS],
            cwd=self.scripts.path,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *words, status=0):
        print(json.dumps([[*words, "--json"], status]), file=self.process.stdin, flush=True)
        answer = next(line for line in self.process.stdout if line.startswith("answer "))
        return json.loads(answer.partition(" ")[2])

    def executed(self, *options):
        return self("sweep", "s.yaml", *options)["stages"]["executed"]


@pytest.fixture
def lab():
    switch = ["unshare", "--mount", "setpriv", f"--reuid={ALICE}", "true"]
    if not shutil.which("unshare") or subprocess.run(switch, capture_output=True).returncode:
        pytest.skip("needs root, `unshare` and `setpriv`, to act as two other users")
    with TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "store").mkdir()
        os.chown(folder / "store", 0, LAB)
        (folder / "store").chmod(0o770)
        alice, bob = User(folder, ALICE), User(folder, BOB)
        with alice.process, bob.process:
            yield alice, bob, folder / "store"


@pytest.mark.slow
@pytest.mark.faults
def test_two_users_reuse_each_others_steps_and_delete_only_their_own(lab):
    alice, bob, store = lab
    assert alice.executed("--only=variant=base,fast") == 3
    assert bob.executed() == 2
    assert alice.executed() == 0

    bob.scripts.edit("s.yaml", "base: {}, fast: {lr: 1.0e-3}", "own: {lr: 0.5}")
    assert bob.executed() == 1
    (hers,), (his,) = (user("status", "s")["sweeps"] for user in (alice, bob))
    assert (hers["trials"]["total"], his["trials"]["total"]) == (3, 2)
    for path in store.rglob("*"):
        found = path.stat()
        assert found.st_gid == LAB and found.st_mode & 0o067 == 0o060, path

    alice("sweep", "s.yaml", "--set=variants={fails: {lr: 2, mask: 0.5}}", status=1)
    unfinished = list(store.glob("checkpoints/**/*.json"))
    assert "another user's" in bob("gc", "--yes", f"--results={hers['id']}", status=2)
    assert bob("gc", "--yes", "--unfinished", "--results=s")["bytes"]["results"]
    assert unfinished and all(path.exists() for path in unfinished)
    assert alice.executed("--set=config.lr=0.25") == 2
    assert alice.executed() == 0
    assert bob("status", "s")["sweeps"][0]["id"] == hers["id"]


@pytest.mark.slow
def test_a_new_store_is_shared_only_in_a_folder_that_passes_on_its_group(tmp_path):
    before = os.umask(0o077)
    try:
        for name, mode in ("lab", 0o2770), ("tmp", 0o1777):
            (tmp_path / name).mkdir()
            (tmp_path / name).chmod(mode)
            Store(tmp_path / name / "store").retire(["key"])
    finally:
        os.umask(before)
    modes = [(tmp_path / f"{name}/store/retired/key").stat().st_mode for name in ("lab", "tmp")]
    assert list(map(stat.S_IMODE, modes)) == [0o660, 0o600]
