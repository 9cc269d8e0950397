"""Where a step's scores and curves come from, and how its failures read."""

import psutil
import pytest

from tests.harness import alive, eventually
from trialtree.errors import InputError

pytestmark = pytest.mark.slow

PLAIN = "command: python t.py {out}"


def test_trainers_files_give_scores_and_curves_and_metrics_json_overrides(scripts):
    code = """
    history = [{"step": 2, "loss": 3.0}, {"step": 4, "loss": 2.0}, {"step": 4, "eval_f1": 0.1}]
    (out / "trainer_state.json").write_text(json.dumps({"log_history": history}))
    (out / "eval_results.json").write_text(json.dumps({"eval_f1": 0.5, "eval_loss": 1.0}))
    score(eval_loss=0.25, test={"f1": 0.4}, name="text", odd=float("nan"))
    """
    outcome = scripts.write(PLAIN, t=code).sweep()
    expected = {"loss": 2, "eval_f1": 0.5, "eval_loss": 0.25, "test/f1": 0.4, "odd": None}
    assert outcome.metrics == expected and outcome.curve("loss") == [(2, 3), (4, 2)]


def test_lightnings_csv_files_and_tensorboards_event_files_give_curves(scripts):
    code = r"""
    from tensorboardX import SummaryWriter
    for version, rows in {9: "0,4,\n1,,0.25", 10: "2,3,\n3,,0.5"}.items():
        (out / f"logs/version_{version}").mkdir(parents=True)
        (out / f"logs/version_{version}/metrics.csv").write_text("step,nll,val_f1\n" + rows)
    for split, value in {"train": 1, "val": 2}.items():
        with SummaryWriter(out / split) as writer:
            writer.add_text("notes", "no number")
            writer.add_scalar("loss", value, 7)
    with SummaryWriter(out / "other") as writer:
        writer.add_scalar("bleu", 0, 1)
        writer.add_scalar("bleu", 8, 2)
    with next(out.glob("other/*")).open("ab") as torn:
        torn.write(b"\x20" + bytes(13))
    """
    outcome = scripts.write(PLAIN, t=code).sweep()
    assert outcome.metrics == {"nll": 3, "val_f1": 0.5, "train/loss": 1, "val/loss": 2, "bleu": 8}
    assert outcome.curve("val_f1") == [(1, 0.25), (3, 0.5)]
    assert outcome.curve("bleu") == [(1, 0), (2, 8)]


def test_patterns_read_printed_lines(scripts):
    sweep = r"""
    steps:
      first: {run: python t.py, metrics: 'loss (?P<loss>\S+)'}
      last:
        run: python t.py 1
        metrics: ['step (?P<step>\d+) loss (?P<loss>\S+)', 'F1: (?P<val_f1>\S+)']
    """
    code = r"""
    print("step 10 loss 2.5, lr 3", end="\r")
    print("step 20 loss \x1b[1m1e-1\x1b[0m")
    print("the loss is unknown")
    os.write(2, b"\xff F1: 87.5%")
    """
    outcome = scripts.write(sweep, t=code).sweep()
    assert outcome.metrics == {"loss": 0.1, "val_f1": 87.5, "first/loss": 0.1}
    assert outcome.curve("loss") == [(10, 2.5), (20, 0.1)]
    assert outcome.curve("first/loss") == [(1, 2.5), (2, 0.1)]


def test_the_only_folder_with_results_is_read_but_overrides_no_curve(scripts):
    code = """
    out /= "run/2026"
    (out / "checkpoint-2").mkdir(parents=True)
    state = {"log_history": [{"step": 2, "loss": 3.0}]}
    (out / "checkpoint-2/trainer_state.json").write_text(json.dumps(state))
    score(f1=0.5, loss=9)
    """
    assert scripts.write(PLAIN, t=code).sweep().metrics == {"f1": 0.5, "loss": 3}


def test_a_history_of_lists_gives_curves(scripts):
    outcome = scripts.write(PLAIN, t="score(val_acc=[80, 81.5], names=['a'])").sweep()
    assert outcome.metrics == {"val_acc": 81.5}
    assert outcome.curve("val_acc") == [(1, 80), (2, 81.5)]


def test_the_table_names_the_lists_and_patterns_that_gave_no_score(scripts, run):
    patterns = [rf"{name} (?P<{name}>\S+)" for name in ("acc", "loss", "bleu", "auc")]
    code = """
    print("acc tensor(0.75, device='cuda:0') loss np.float64(0.25) bleu tensor([1., 2.])")
    score(f1=0.5, class_f1=[0.25, 0.75])
    """
    listed = ", ".join(f"'{pattern}'" for pattern in patterns)
    scripts.write(f"command: {{run: 'python t.py {{out}}', metrics: [{listed}]}}", t=code)
    done = run("sweep", "s.yaml", "--json")
    assert done.json["trials"][0]["metrics"] == {"acc": 0.75, "loss": 0.25, "f1": 0.5}
    assert "the pattern for bleu found no number in 'bleu tensor(" in done.err
    assert "the pattern for auc matched no printed line" in done.err
    assert "are not scores: class_f1" in done.err


def test_what_a_script_logs_to_mlflow_is_kept_and_leaves_nothing_behind(scripts, monkeypatch):
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)
    code = """
    import mlflow
    mlflow.set_experiment("mine")
    for step in (1, 2):
        mlflow.log_metric("val/loss", 1 / step, step)
    mlflow.log_text("hello", "notes.txt")
    """
    outcome = scripts.write(PLAIN, t=code).sweep()
    assert outcome.metrics == {"val/loss": 0.5} and outcome.curve("val/loss") == [(1, 1), (2, 0.5)]
    assert "mlflow-artifacts/notes.txt" in str(outcome.record.model)
    assert sorted(path.name for path in scripts.path.iterdir()) == ["s.yaml", "t.py"]
    assert not scripts.sweep().executed


def test_changing_how_scores_are_read_runs_nothing_and_mends_a_trial(scripts, run):
    code = """
    (out / "model").mkdir()
    (out / "model/results_1.json").write_text('{"toy": {"acc": 0.5}}')
    print("val_f1 3 test_f1 2\\nval_f1 1 test_f1 4")
    """
    assert "no step gave a score" in scripts.write(PLAIN, t=code).sweep().record.error
    run("sweep", "s.yaml", "--debug", status=1)
    run("export", "s", "--output", "exported")
    assert (scripts.path / "exported/model/results_1.json").exists()
    pattern = r"metrics: 'val_f1 (?P<val_f1>\d) test_f1 (?P<test_f1>\d)'"
    for keys, metrics in {
        "results: '**/results_*.json'": {"toy/acc": 0.5},
        pattern: {"val_f1": 1, "test_f1": 4},
        f"{pattern}, select: val_f1": {"val_f1": 3, "test_f1": 2},
        f"{pattern}, runs: mean": {"val_f1": 2, "test_f1": 3},
    }.items():
        outcome = scripts.write(f"command: {{run: 'python t.py {{out}}', {keys}}}").sweep()
        assert (outcome.metrics, outcome.executed) == (metrics, {})
    assert "the mean of 2 runs is the score of val_f1" in run("sweep", "s.yaml", "--debug").out


def test_the_table_shows_once_what_trainer_also_gives_wandb(scripts, run):
    code = "score(eval_f1=1, eval={'f1': 1, 'em': 2}, train={'global_step': 3})"
    scripts.write(PLAIN, t=code)
    table = run("sweep", "s.yaml", "--debug").out
    assert "eval_f1" in table and "eval/em" in table and "eval/f1" not in table


def test_select_needs_a_direction(scripts):
    sweep = "command: {run: python t.py, metrics: '(?P<gap>.+)', select: gap}"
    scripts.write(sweep, t="print(2); print(1); print(3)")
    with pytest.raises(InputError, match="which way is better"):
        scripts.planned()
    assert scripts.sweep("table.best.gap=lowest").metrics == {"gap": 1}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('a'); 1 / 0", "ZeroDivisionError: division by zero (project/t.py:7)"),
        ("import argparse; argparse.ArgumentParser().parse_args()", "unrecognized arguments"),
        ("os.kill(os.getpid(), 15)", "was killed by signal 15"),
        ("(out / 'metrics.json').write_text('{')", "metrics.json is not valid JSON"),
        ("", "no step gave a score"),
        ("score(f1='good')", "In step command, its metrics.json holds no numbers."),
        ("os.makedirs(out)", "Give the script {out}/run instead."),
        ("for n in (1, 2): out /= 'x'; out.mkdir(); score(f1=n)", "Add `runs: mean`"),
    ],
)
def test_a_failure_names_its_cause(scripts, code, cause):
    assert cause in scripts.write(PLAIN, t=code).sweep().record.cause


@pytest.mark.parametrize("ending", ["score(x=1)", "time.sleep(600)"])
def test_no_process_outlives_its_step(scripts, ending):
    code = f"""
    import subprocess
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path("{scripts.path.parent}/pid").write_text(str(daemon.pid))
    {ending}
    """
    limit = ", timeout: 3" if "sleep" in ending else ""
    outcome = scripts.write(f"command: {{run: 'python t.py {{out}}'{limit}}}", t=code).sweep()
    assert "time-out of 3s" in outcome.record.error if limit else outcome.metrics
    pid = int((scripts.path.parent / "pid").read_text())
    eventually(lambda: not (psutil.pid_exists(pid) and alive(psutil.Process(pid))))
