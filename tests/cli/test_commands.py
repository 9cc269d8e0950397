import json
import socket
import subprocess
import sys

import pytest
import typer.main

from tests.harness import ROOT, command
from trainables.data import tasks
from trialtree import InputError, Setup
from trialtree.cli import app
from trialtree.commands.text_input import read_lines


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        (["--set", "config.trasnfer=false"], ["dmea_ablations.yaml", "Did you mean 'transfer'"]),
        (
            ["--set", "config.engine.zero_stag=1"],
            ["engine.zero_stag.", "Did you mean 'zero_stage'"],
        ),
        (["--set", "seed=[1]"], ["Did you mean 'seeds'"]),
        (["--set", "grid.order=[similar-9]"], ["unknown order 'similar-9'", "similar-4"]),
        (["--set", "config.K=0"], ["config.K is 0", "greater than 0"]),
        (["--set", "config.order=similar-2"], ["would do nothing", "grid.order"]),
        (["--set", "config.single_pass=true"], ["single_pass", "small"]),
        (["--set", "resources.workers=4096"], ["4096", "this machine has"]),
        (["--set", "trainable=nowhere:run"], ["No module named 'nowhere'"]),
        (["--set", "seeds"], ["dotted.key=YAML"]),
        (["--only", "variant=no_repaly"], ["Did you mean 'no_replay'"]),
        (["--only", "task=e2e"], ["no axis 'task'"]),
        (["--data-dir", "no/such/folder"], ["no/such/folder", "does not exist"]),
        (["--profile", "smal"], ["Did you mean 'small'"]),
        (["--profile", "small", "--data-dir", "docs"], ["trainset.csv", "hotel", "https://"]),
    ],
)
def test_bad_input_exits_2_with_its_cause_before_any_work(tmp_path, arguments, causes):
    home = ["--home", tmp_path / "home", "--profile", "demo", "--json"]
    done = command("dmea_ablations", *home, *arguments, module="platform.sweep")
    assert (done.returncode, done.stdout) == (2, "")
    assert all(cause in done.stderr for cause in causes), done.stderr
    assert "Traceback" not in done.stderr and not (tmp_path / "home").exists()


@pytest.mark.slow
def test_the_paper_profile_refuses_partial_data(tmp_path, data_dir):
    options = ["--profile", "paper", "--only", "order=random-3", "--data-dir", data_dir]
    done = command("sweep", "dmea_ablations", "--home", tmp_path, *options)
    assert done.returncode == 2 and "only part of the data for cnn and sql" in done.stderr


@pytest.mark.slow
def test_a_tracking_server_that_is_down_is_reported_without_its_password(toy):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        options = ["--home", toy.parent / "home", "--tracking-uri", uri]
        done = command("sweep", toy, *options, env={"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"})
    assert done.returncode == 2 and "can't use MLflow at http://me:***@" in done.stderr
    assert "secret" not in done.stderr + next(toy.parent.glob("home/logs/*")).read_text()


def test_every_command_and_parameter_has_help():
    for name, subcommand in typer.main.get_command(app).commands.items():
        # The list of commands cuts off a longer summary on an 80-column terminal.
        assert 0 < len(subcommand.help.splitlines()[0]) <= 64, name
        assert [parameter.name for parameter in subcommand.params if not parameter.help] == []


def test_list_names_the_shipped_sweeps():
    sweeps = json.loads(command("list", "--json").stdout)["sweeps"]
    assert {"dmea_ablations", "bart_main"} <= {sweep["name"] for sweep in sweeps}


def test_data_and_score(tmp_path, data_dir):
    options = ["--home", tmp_path / "home", "--data-dir", data_dir, "--json"]
    assert json.loads(command("data", "woz", *options).stdout)["woz"]["counts"]["valid"] == 830
    woz = tasks.load(
        "woz",
        Setup(tmp_path / "home", data_dir),
        train_rows=1,
        eval_rows=None,
        allow_partial=False,
    )
    (tmp_path / "out.txt").write_text("".join(row["answers"][0] + "\n" for row in woz.valid))
    score = ["score", "woz", "--predictions", tmp_path / "out.txt", *options]
    assert json.loads(command(*score, "--split", "valid").stdout) == {"score": 100}
    wrong = command(*score, "--split", "test")
    assert wrong.returncode == 2 and "830" in wrong.stderr and "1646" in wrong.stderr


SWEEP = """\
trainable: trainables.lifelong:run
config:
  tasks:
    pets: {train: pets.csv, test: new.jsonl, instruction: "Which pet?", metric: em}
variants:
  plain: {}
  same: {transfer: false}
  other:
    tasks:
      pets: {instruction: Name it.}
      sized: {train: pets.csv, test: new.jsonl, instruction: "How long?", metric: "mine:length"}
"""


@pytest.fixture
def own_sweep(tmp_path):
    rows = "".join(f"café {number},cat\n" for number in range(10))
    (tmp_path / "pets.csv").write_text(f"input,target\n{rows}", encoding="utf-8")
    (tmp_path / "new.jsonl").write_text(
        '{"input": "barks", "target": "dog"}\n{"input": "purrs", "target": "cat"}\n'
    )
    (tmp_path / "mine.py").write_text("def length(given, _):\n    return len(given[0])\n")
    (tmp_path / "pets.yaml").write_text(SWEEP)
    return tmp_path / "pets.yaml"


def test_data_shows_the_tasks_of_a_sweep_and_its_variants(own_sweep):
    about = json.loads(command("data", "--sweep", own_sweep, "--json").stdout)
    assert {name: task["examples"][0]["question"] for name, task in about.items()} == {
        "pets": "Which pet?",
        "pets@other": "Name it.",
        "sized": "How long?",
    }
    assert about["pets"]["counts"] == {"train": 9, "valid": 1, "test": 2}
    assert len(about["pets"]["examples"]) == 3 and about["sized"]["metric"] == "mine:length"


@pytest.mark.slow
def test_data_prints_examples_even_where_only_ascii_can_be_shown(own_sweep):
    done = command("data", "pets", "--sweep", own_sweep, env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.count("context   caf\\xe9 ") == 3 and "sized" not in done.stdout


@pytest.mark.slow
def test_score_uses_the_metric_beside_the_sweep(own_sweep):
    (own_sweep.parent / "out.txt").write_text("hound\ncat\n")
    options = ["--sweep", own_sweep, "--predictions", own_sweep.parent / "out.txt", "--json"]
    assert json.loads(command("score", "sized", *options).stdout) == {"score": 5}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["pest"], "pets, pets@other, sized"),
        (["--set", "config.tasks.pets.taget=a"], "pets.taget. Did you mean 'target'"),
        (["--set", "config.tasks.pets.metric=bleu"], "pets.metric: unknown choice 'bleu'"),
        (["--set", "config.tasks.pets.train=no.csv"], "task pets: there is no file"),
        (["--set", "config.tasks=[pets]"], "config.tasks should map"),
        (["--set", "config.tasks.sst={train: a, metric: em}"], "a shipped task has this name"),
        (["--set", "config.tasks=null", "--set", "variants={a: {}}"], "declares no tasks"),
    ],
)
def test_a_bad_declaration_exits_2_with_its_cause(own_sweep, arguments, cause):
    done = command("data", "--sweep", own_sweep, *arguments)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr, done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["é\u2028a\n\nb\n", "é\u2028a\r\n\r\nb", "é\u2028a\r\rb\r"])
def test_predictions_read_the_same_however_they_were_saved(tmp_path, text, encoding):
    (tmp_path / "p").write_bytes(text.encode(encoding))
    assert read_lines(tmp_path / "p") == ["é\u2028a", "", "b"]


def test_predictions_in_another_encoding_are_refused_with_the_line_number(tmp_path):
    (tmp_path / "p").write_bytes("a\n£5\n".encode("cp1252"))
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        read_lines(tmp_path / "p")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("trialtree.cli, trialtree.commands.run_sweep", "trainables torch ray mlflow"),
        ("trainables.lifelong, trainables.commongen", "torch transformers datasets ray mlflow"),
        ("trialtree.execution.ray.worker_group, trialtree.execution.ray.tuner", "torch mlflow"),
        ("trainables.loop, trainables.lifelong.scaling", "ray mlflow"),
    ],
)
def test_imports_run_one_way_and_drivers_stay_light(modules, absent):
    code = f"import sys, {modules}; print(*set({absent!r}.split()) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "\n"


def test_the_version_is_that_of_the_changelogs_first_section():
    number = (ROOT / "CHANGELOG.md").read_text().partition("\n## ")[2].split()[0]
    assert command("--version").stdout == f"trialtree {number}\n"
