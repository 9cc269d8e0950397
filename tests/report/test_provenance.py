"""A report's title and the commands that reproduce it."""

import csv
import io
import shlex
from dataclasses import replace

from tests.report.made import report_of, run_report, shown, store_sweep, tables
from trialtree.commands import status
from trialtree.commands.plans import load
from trialtree.environment.machine import Machine
from trialtree.report import build
from trialtree.report.formats import markdown
from trialtree.report.results import Results
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema
from trialtree.sweep_file.titles import title_of

SPEC = {"variants": dict.fromkeys("abc"), "seeds": [1, 2]}


def test_the_command_reproduces_the_report_after_a_later_version(tmp_path, capsys):
    sweep = store_sweep(tmp_path, SPEC, lambda variant, seed: {"score": seed})
    sweep.store.put_sweep(replace(sweep.record, version=1))
    first = run_report(capsys, tmp_path, "made", "--format", "csv")
    sweep.store.put_sweep(replace(sweep.record, version=2, trials=sweep.record.trials[:1]))
    [command] = [row[1] for row in csv.reader(io.StringIO(first)) if row[0] == "this report"]
    assert run_report(capsys, tmp_path, *shlex.split(command)[2:]) == first
    assert run_report(capsys, tmp_path, "made", "--format", "csv") != first


def test_the_sweep_arguments_cover_the_trials_of_earlier_commands(tmp_path):
    sweep = store_sweep(tmp_path, SPEC, lambda variant, seed: None if variant == "c" else {"s": 1})
    command = ["sweep", "made", "--only", "variant=b", "--only=seed=2", "--home", "h"]
    [table] = tables(
        StoredSweep(sweep.store, replace(sweep.record, command=command)), "provenance"
    )
    assert ["sweep arguments", "sweep made --home h --only variant=a,b"] in shown(table)


def test_a_file_without_profiles_is_not_labelled_demo(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own.yaml").write_text("trainable: own:run")
    loaded = load(str(tmp_path / "own.yaml"), None, [], Machine(2, ()))
    assert (loaded.profile, title_of(loaded)) == ("demo", "own")
    assert "demo" not in capsys.readouterr().err
    assert title_of(load("dmea_ablations", None, [], Machine(2, ()))) == "dmea_ablations (demo)"

    spec = SPEC | {"profiles": {}, "claims": {"It": {"better": "a"}}}
    sweep = store_sweep(tmp_path, spec, lambda variant, seed: {"s": seed}, profile="demo")
    sweep = StoredSweep(sweep.store, replace(sweep.record, id="1"))
    summary = markdown.text(build.summary(Results(sweep, schema.stored(sweep.record))))
    state = status.text(status.summarise(sweep, []))
    assert "demo" not in markdown.document(report_of(sweep)) + summary + state
