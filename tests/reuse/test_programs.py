"""Whatever a step's programs read is an input, in any language, and nothing else is."""

import os
import subprocess

import pytest

from tests.steps.scripts import Scripts
from trialtree.reuse import supervision

pytestmark = pytest.mark.slow

SWEEP = "command: {{run: {run!r}, metrics: 'score (?P<score>\\S+)'}}"
PARQUET = "import pyarrow.parquet as q; print('score', q.read_table('d')['x'][0].as_py())"
OPTIONAL = (
    "import sys; sys.path.insert(0, 'lib')\ntry: from k import K\nexcept ImportError: K = 1\n"
)
HF = "~/.cache/huggingface"
FILES = {
    # The script `t.sh` or `t.py`, and the file whose edit turns its score from 1 into 2.
    "sourced": ("source k.sh; echo score $K", "k.sh", "K={}"),
    "cat": ("echo score $(cat k.txt)", "k.txt", "{}"),
    "redirected": ("read k < d/k; echo score $k", "d/k", "{}"),
    "after cd": ("cd d; echo score $(cat ../k.txt)", "k.txt", "{}"),
    "above the project": ("echo score $(cat ../data/k)", "../data/k", "{}"),
    "hidden folder": ("echo score $(cat .d/k)", ".d/k", "{}"),
    "own PYTHONPATH": ("export PYTHONPATH=.; python k.py", "k.py", "print('score', {})"),
    "no variables": ("env -i $(which python) k.py", "k.py", "print('score', {})"),
    "isolated Python": ("python -I k.py", "k.py", "print('score', {})"),
    "named like a secret": ("echo score $(cat token.txt)", "token.txt", "{}"),
    "a user's cache": ("echo score $(cat ~/.cache/mine/k)", "~/.cache/mine/k", "{}"),
    "only its size": ("echo score $(($(stat -c %s k) - 1))", "k", "x{:{}}"),
    "moved first": ("mv k.txt j.txt; echo score $(cat j.txt)", "k.txt", "{}"),
    "appended to first": ("echo >> k.txt; echo score $(cat k.txt)", "k.txt", "{}"),
    "through its own link": ("ln -sfn d e; echo score $(cat e/k)", "d/k", "{}"),
    "linked from /tmp": ("t=$(mktemp -d); ln -s $PWD/k $t; echo score $(cat $t/k)", "k", "{}"),
    "beside a cache": ("echo score $(cat ~/.cache/hugg*/datasets/k)", f"{HF}/datasets/k", "{}"),
    "a program on the path": ("echo score $(mine)", "~/bin/mine", "#!/bin/sh\necho {}"),
}


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/user/bin:{os.environ['PATH']}")
    return Scripts(tmp_path / "project", tmp_path / "home")


def write(scripts, code, suffix="sh"):
    scripts.put(f"t.{suffix}", code)
    scripts.put("s.yaml", SWEEP.format(run="bash t.sh" if suffix == "sh" else "python t.py"))


def score(scripts):
    return scripts.sweep().metrics["score"]


@pytest.mark.parametrize("case", FILES)
def test_an_edit_of_a_file_gives_the_new_score_and_its_undoing_finds_the_old(scripts, case):
    code, name, text = FILES[case]
    write(scripts, code)
    scripts.put("d/other", "")
    for value, executed in ((1, True), (1, False), (2, True), (1, False)):
        scripts.put(os.path.expanduser(name), text.format(value, value))
        (scripts.path / os.path.expanduser(name)).chmod(0o755)
        outcome = scripts.sweep()
        assert (outcome.metrics["score"], bool(outcome.executed)) == (value, executed)


@pytest.mark.parametrize(
    ("code", "suffix", "new"),
    [
        ("echo score $(ls d/*/k | wc -l)", "sh", "d/b/k"),
        ("echo score $(find d -type f | wc -l)", "sh", "d/b/k"),
        ("test -e d/b && echo score 2 || echo score 1", "sh", "d/b"),
        ("test -d e || { mkdir e; echo K = 1 > e/k; }; echo score $(cut -c5 e/k)", "sh", "e/k"),
        ("import glob; print('score', len(glob.glob('d/*/k')))", "py", "d/b/k"),
        (OPTIONAL + "print('score', K)", "py", "lib/k.py"),
        ("import colorsys; print('score', getattr(colorsys, 'K', 1))", "py", "colorsys.py"),
    ],
)
def test_a_new_file_reruns_a_step_that_looked_for_it(scripts, code, suffix, new):
    write(scripts, code, suffix)
    scripts.put("d/a/k", "")
    scripts.put("lib/other.txt", "")
    assert score(scripts) == 1
    scripts.put(new, "K = 2")
    assert score(scripts) == 2


def test_a_folder_that_native_code_reads_is_an_input(scripts):
    import pyarrow.parquet

    write(scripts, "import os; os.makedirs('d', exist_ok=True)\n" + PARQUET, "py")
    (scripts.path / "d").mkdir()
    for value in (1, 2):
        pyarrow.parquet.write_table(pyarrow.table({"x": [value]}), scripts.path / "d/0.parquet")
        assert score(scripts) == value


def test_a_folder_of_many_files_is_one_input(scripts):
    write(scripts, "echo score $(cat d/*/* | wc -c)")
    for number in range(300):
        scripts.put(f"d/{number % 30}/{number}", "x")
    outcome = scripts.sweep()
    assert outcome.metrics["score"] == 300 and len(outcome.record.inputs) < 30
    scripts.put("d/7/7", "xx")
    assert score(scripts) == 301


def test_a_link_counts_by_its_target(scripts):
    write(scripts, "echo score $(cat k)")
    for value in (1, 2):
        scripts.put(f"{value}.txt", str(value))
        (scripts.path / "k").unlink(missing_ok=True)
        (scripts.path / "k").symlink_to(f"{value}.txt")
        assert score(scripts) == value


def test_a_hub_models_revision_is_an_input_where_it_is_known(scripts, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("HF_HOME", raising=False)
    code = "from huggingface_hub import hf_hub_download as get\n"
    write(scripts, code + "print('score', open(get('lab/model', 'k.txt')).read())", "py")
    model = os.path.expanduser("~/.cache/huggingface/hub/models--lab--model")
    for value in (1, 2):
        scripts.put(f"{model}/snapshots/{str(value) * 40}/k.txt", str(value))
        scripts.put(f"{model}/refs/main", str(value) * 40)
        assert score(scripts) == value


@pytest.mark.parametrize(
    ("code", "suffix", "name"),
    [
        ("echo score ${EPOCHS:-1}", "sh", "EPOCHS"),
        ("echo score ${lr:-1}", "sh", "lr"),
        ("echo score ${WINDOW:-1}", "sh", "WINDOW"),
        ("echo score ${SLURM_ARRAY_TASK_ID:-1}", "sh", "SLURM_ARRAY_TASK_ID"),
        ("import os; print('score', os.getenv('KV_' + 'CACHE', 1))", "py", "KV_CACHE"),
        ("import os; print('score', os.path.expandvars('$K1').replace('$K', ''))", "py", "K1"),
        (
            "import os\nprint('score', 1 + sum(n.startswith('MY_') for n in os.environ))",
            "py",
            "MY_OPTION",
        ),
    ],
)
def test_a_variable_counts_in_any_language(scripts, monkeypatch, code, suffix, name):
    write(scripts, code, suffix)
    assert score(scripts) == 1
    monkeypatch.setenv(name, "2")
    assert f"the environment variable {name} changed" in scripts.plan()
    assert score(scripts) == 2


def test_a_module_that_another_python_path_leads_to_counts(scripts, monkeypatch, tmp_path):
    write(scripts, "import k; print('score', k.K)", "py")
    for value in (1, 2):
        scripts.put(f"../{value}/k.py", f"K = {value}")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / str(value)))
        assert score(scripts) == value


def test_comments_new_files_commits_and_a_new_shell_cost_nothing(scripts, monkeypatch):
    def git(*arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(
            ["git", *who, *arguments], cwd=scripts.path, check=True, capture_output=True
        )

    write(scripts, "export PYTHONPATH=.; git status; git rev-parse HEAD; python t.py")
    scripts.put("t.py", "import argparse, importlib.metadata as m, k\nm.version('ray'); k.f()")
    scripts.put("k.py", "def f(): print('score', 1)")
    git("init"), git("add", "."), git("commit", "-m", "First")
    assert score(scripts) == 1
    scripts.put("k.py", '# USER\ndef f():\n\n    print("score", 1)\n')
    scripts.put("notes.txt", ""), scripts.put("plot.py", ""), scripts.put("wandb/run/log", "")
    git("add", "."), git("commit", "-m", "Second")
    for name in ("SHLVL", "TERM", "LANG", "SSH_TTY", "SLURM_JOB_NAME", "OLDPWD", "UNRELATED"):
        monkeypatch.setenv(name, "C")
    assert not scripts.sweep().executed


def test_what_git_reads_for_a_step_counts_and_it_cannot_change_the_repository(scripts):
    commit = "git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Edit"
    write(scripts, "echo score $(git show HEAD:k)")
    for value in (1, 2):
        scripts.put("k", str(value))
        subprocess.run(f"git init -q && {commit}", shell=True, cwd=scripts.path, check=True)
        assert score(scripts) == value
    write(scripts, "git checkout -b other; echo score 1")
    assert "your git repository" in scripts.sweep().record.error
    assert "other" not in (scripts.path / ".git/HEAD").read_text()


def test_a_script_that_is_read_as_data_counts_with_its_comments(scripts):
    write(scripts, "print('score', len(open('k.py').readlines()))", "py")
    for value in (1, 2):
        scripts.put("k.py", "# A comment\n" * value)
        assert score(scripts) == value


class TestWithoutTheSupervisor:
    @pytest.fixture(autouse=True)
    def coarse(self, monkeypatch):
        monkeypatch.setenv(supervision.SWITCH, "0")

    def test_the_whole_project_and_the_named_paths_count(self, scripts, monkeypatch):
        scripts.put("t.sh", "echo score $(($(cat .d/k) * $(cat $1) * ${FACTOR:-1}))")
        scripts.put("s.yaml", SWEEP.format(run=f"bash t.sh {scripts.path.parent}/j"))
        scripts.put(".d/k", "1"), scripts.put("../j", "1")
        outcome = scripts.sweep()
        assert outcome.record.observed == "coarse" and not scripts.sweep().executed
        scripts.put(".d/k", "2")
        assert score(scripts) == 2
        scripts.put("../j", "3")
        assert score(scripts) == 6
        monkeypatch.setenv("FACTOR", "5")
        assert score(scripts) == 30

    def test_the_users_files_stay_as_they_are(self, scripts):
        write(scripts, "echo 2 > .d/k; echo score $(cat .d/k)")
        scripts.put(".d/k", "1")
        assert score(scripts) == 2 and (scripts.path / ".d/k").read_text() == "1"
