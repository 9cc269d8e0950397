"""The commands that work on any sweep also work on one with steps."""

import json

from mlflow import MlflowClient


def test_a_stored_sweep_can_be_reported_exported_verified_and_extended(scripts, run, tmp_path):
    scripts.two_steps().edit("pretrain.py", "score(loss", "print('mask', words[1]); score(loss")
    table = run("sweep", "s.yaml").out
    assert "eval_f1" in table and "no_mask" in table and "outside {out}" not in table
    run("report", "s", "--output", tmp_path / "table.tex")
    assert r"no\_mask" in (tmp_path / "table.tex").read_text()
    assert run("logs", "s", "--stage=pretrain").out.count("\nmask 0.15") == 2

    run("export", "s", "--only=variant=no_mask", "--only=seed=2", "--output", tmp_path / "model")
    assert (tmp_path / "model/pretrain/weights").read_text() == "2.0"
    run("source", "s", "--output", tmp_path / "source")
    for name in ("pretrain.py", "finetune.py"):
        assert (tmp_path / "source" / name).read_text() == (scripts.path / name).read_text()
    run("verify", "s", "--sample=2")

    def executed(*arguments):
        return run("sweep", *arguments, "--json").json["stages"]["executed"]

    assert executed("s@last", "--set=seeds=[1, 2, 3]") == 5
    assert executed("s.yaml", "--rerun=pretrain", "--only=variant=base") == 2
    scripts.edit("finetune.py", "eval_f1=", "eval_f1=1 + ")
    (scripts.path / "pretrain.py").unlink()
    added = run("sweep", "s@last", "--set=seeds=[4]", "--only=variant=no_mask", "--json").json
    (new,) = (trial for trial in added["trials"] if trial["axes"]["seed"] == 4)
    assert new["metrics"]["eval_f1"] == 4.0001  # The stored scripts have run.


def test_a_search_prunes_running_scripts_and_confirms_its_winner(scripts, run):
    sweep = r"""
    steps:
      prepare: python prepare.py {out}
      train:
        run: python t.py {args:hydra} {seed} {prepare} {out}
        metrics: 'epoch (?P<step>\d) (?P<eval_loss>\S+)'
    config: {opt.lr: 2}
    search:
      sampler: grid
      metric: eval_loss
      space: {opt.lr: [2, 1, 9]}
      pruning: {after_points: 1}
      confirm_seeds: 2
    """
    code = """
    lr = float(words[0].removeprefix("opt.lr="))
    print("epoch 1", lr)
    time.sleep(600 * (lr == 9))
    score(test_loss=lr + int(words[1]) / 10)
    """
    scripts.write(sweep, prepare="(out / 'rows').touch()", t=code)
    result = run("sweep", "s.yaml", "--json").json
    assert [trial["status"] for trial in result["trials"]] == ["finished", "finished", "pruned"]
    assert "test_loss" not in json.dumps(result["trials"])
    confirmed = [trial["metrics"]["test_loss"] for trial in result["confirmation"]["trials"]]
    assert confirmed == [2.2, 2.3, 1.2, 1.3]
    (best,) = scripts.home.glob("searches/*/*_best.yaml")
    assert run("sweep", best, "--json").json["stages"]["executed"] == 0


def test_curves_reach_the_trials_run_while_the_script_runs(scripts, run, mlflow_uri):
    code = f"""
    import sqlite3
    print("alpha 1 beta 2")
    database = sqlite3.connect({mlflow_uri.removeprefix("sqlite:///")!r})
    while not database.execute("select * from metrics where key = 'beta'").fetchall():
        time.sleep(0.1)
    print("alpha 3 beta 4")
    """
    pattern = r"alpha (?P<alpha>\d) beta (?P<beta>\d)"
    scripts.write(f"command: {{run: python t.py, metrics: '{pattern}', timeout: 60}}", t=code)
    (scripts.path / "s.yaml").rename(scripts.path / "live.yaml")
    run("sweep", "live.yaml")
    client = MlflowClient(mlflow_uri)
    experiment = client.get_experiment_by_name("live").experiment_id
    (trial,) = (r for r in client.search_runs([experiment]) if "mlflow.parentRunId" in r.data.tags)
    history = client.get_metric_history(trial.info.run_id, "beta")
    assert sorted((point.step, point.value) for point in history) == [(1, 2), (2, 4)]


def test_the_table_names_the_files_that_steps_wrote_by_absolute_paths(scripts, run, tmp_path):
    code = f"Path('best.pt').touch(); Path('{tmp_path}/plot.png').touch(); score(x=1)"
    table = scripts.write("command: python t.py {out}", t=code) and run("sweep", "s.yaml").out
    assert f"Steps wrote {tmp_path}/plot.png by absolute paths" in table and "best" not in table


def test_verify_compares_scores_and_predictions_but_not_timings_or_logs(scripts, run, monkeypatch):
    code = """
    noise = os.getenv("PYTEST_NOISE")  # No launcher's variable is an input.
    score(f1=0.6 if noise == "score" else 0.5, train_seconds=time.time())
    (out / "train.log").write_text(time.ctime() + str(os.getpid()))
    (out / "args.bin").write_text(str(out))
    predictions = {"time": 2 if noise == "text" else 1, "speed": time.time()}
    (out / "predictions.json").write_text(json.dumps(predictions))
    """
    scripts.write("command: python t.py {out}", t=code)
    run("sweep", "s.yaml")
    run("verify", "s")
    monkeypatch.setenv("PYTEST_NOISE", "text")
    assert "predictions.json.time is 2, but 1 is stored" in run("verify", "s", status=1).out
    monkeypatch.setenv("PYTEST_NOISE", "score")
    assert "scores.f1 is 0.6, but 0.5 is stored" in run("verify", "s", status=1).out
