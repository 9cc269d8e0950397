"""After any edits to random scripts, a sweep on the old store equals plain runs in a copy."""

import os
import random
import shutil
import subprocess

import pytest

from tests.steps.scripts import Scripts

pytestmark = pytest.mark.slow

STEPS = ["prepare", "train", "score"]
FILES = ["a.txt", "data/b.txt", "data/deep/c.txt", ".hidden/d.txt", "best.pt", "out/made.txt"]
SWEEP = """
steps:
  prepare: bash prepare.sh 0
  train: bash train.sh {x}
  score: {run: 'bash score.sh {x}', metrics: 'score (?P<score>\\d+)'}
grid: {x: [1, 2]}
"""
NATIVE = "import ctypes; c = ctypes.CDLL(None); b = ctypes.create_string_buffer(9)\n"


class RandomScripts:
    """Three shell scripts, which read and write through the shell, Python and native code."""

    def __init__(self, seed, scripts):
        self.random, self.scripts, self.variables, self.count = random.Random(seed), scripts, {}, 0
        scripts.put("s.yaml", SWEEP)
        for name in FILES[:4]:
            scripts.put(name, self.number())
        scripts.put("settings.sh", f"SOURCED={self.number()}")
        scripts.put("lib/helper.py", f"K = {self.number()}")
        for step in STEPS:
            self.write(step)

    def number(self):
        return str(self.random.randrange(1, 1000))

    def python(self, code):
        self.count += 1
        self.scripts.put(f"p{self.count}.py", code)
        return f"{self.random.choice(['', 'PYTHONPATH=lib '])}python p{self.count}.py"

    def reader(self):
        file, name = self.random.choice(FILES), f"VARIABLE_{self.random.choice('AB')}"
        native = f"c.read(c.open(b'{file}', 0), b, 8); print(int(b.value or 0))"
        optional = "try: from helper import K\nexcept ImportError: K = 0\nprint(K)"
        return self.random.choice(
            [
                lambda: f"cat {file} 2>/dev/null || echo 0",
                lambda: f"awk '{{print $1}}' {file} 2>/dev/null || echo 0",
                lambda: "source settings.sh; echo $SOURCED",
                lambda: "find data -type f | wc -l",
                lambda: f"echo ${{{name}:-0}}",
                lambda: self.python(NATIVE + native),
                lambda: self.python(optional),
                lambda: self.python(f"import os; print(os.getenv('{name}', 0))"),
                lambda: self.python("import glob; print(len(glob.glob('*/*.txt')))"),
            ]
        )()

    def writer(self):
        file = self.random.choice(FILES)
        native = f"import sys; c.write(c.creat(b'{file}', 0o644), sys.argv[1].encode(), 1)"
        plain = f"import sys; open('{file}', 'w').write(sys.argv[1])"
        return (
            "mkdir -p out; "
            + self.random.choice(
                [
                    lambda: f"echo $v > {file}",
                    lambda: f"echo $v > new; mv new {file}",
                    lambda: f"rm -f {file}",
                    lambda: self.python(NATIVE + native) + " $v",
                    lambda: self.python(plain) + " $v",
                ]
            )()
        )

    def write(self, step):
        terms = " + ".join(f"{3**n} * $({self.reader()})" for n in range(3))
        end = "echo score $v" if step == "score" else f"{self.writer()}\n{self.writer()}"
        self.scripts.put(f"{step}.sh", f"set -e\nv=$((1 + ($1 + {terms}) % 9973))\n{end}\n")

    def edit(self):
        choice = self.random.choice
        match choice(["file"] * 3 + ["new file", "removal", "variable", "step", "code", "shadow"]):
            case "file":
                self.scripts.put(choice(FILES), self.number())
            case "new file":
                self.scripts.put(f"data/{self.number()}.txt", "0")
            case "removal":
                (self.scripts.path / choice(FILES)).unlink(missing_ok=True)
            case "variable":
                self.variables[f"VARIABLE_{choice('AB')}"] = self.number()
            case "step":
                self.write(choice(STEPS))
            case "code":
                self.scripts.put("settings.sh", f"SOURCED={self.number()}")
                self.scripts.put("lib/helper.py", f"K = {self.number()}")
            case "shadow":
                self.scripts.put("helper.py", f"K = {self.number()}")

    def plain(self, x):
        copy = shutil.copytree(self.scripts.path, self.scripts.path.with_name("clean"))
        command = f"bash prepare.sh 0 && bash train.sh {x} && bash score.sh {x}"
        printed = subprocess.check_output(command, shell=True, cwd=copy)
        shutil.rmtree(copy)
        return int(printed.split()[-1])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TESTS_RANDOM_SEEDS", 2))))
def test_a_sweep_on_the_old_store_equals_plain_runs(tmp_path, monkeypatch, seed):
    scripts = Scripts(tmp_path / "project", tmp_path / "home")
    source, executed = RandomScripts(seed, scripts), 0
    for _ in range(6):
        for name, value in source.variables.items():
            monkeypatch.setenv(name, value)
        outcome = scripts.sweep()
        found = [record.error or record.metrics["score"] for record in outcome.records.values()]
        assert found == [source.plain(1), source.plain(2)]
        executed += sum(outcome.executed.values())
        source.edit()
    assert executed < 6 * 5  # Recomputing everything would be right too, but useless.

    # A folder's own listing counts for a pattern like `*/*.txt`, so these notes exist already.
    scripts.put("docs/notes.md", "First")
    subprocess.run(["git", "init", "-q"], cwd=scripts.path, check=True)
    scripts.sweep()
    scripts.put("docs/notes.md", "Second")
    for file in scripts.path.glob("p*.py"):
        file.write_text(f"# A comment\n{file.read_text()}\n\n")
    commit = "git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Edit"
    subprocess.run(commit, shell=True, cwd=scripts.path, check=True)
    for name in ("SHLVL", "SSH_TTY", "TERM", "UNRELATED"):
        monkeypatch.setenv(name, "7")
    assert not scripts.sweep().executed
