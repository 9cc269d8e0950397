"""Stored trials as a DataFrame and as plain CSV, and reports of sweeps that have not ended."""

import io

import pandas
import pytest

import trialtree
from tests.report.made import run_report, shown, store_sweep, tables
from trialtree.store.leases import leased, renew
from trialtree.store.records import MetricPoint

SPEC = {"variants": dict.fromkeys("ab"), "grid": {"order": [["x", "y"]]}, "seeds": [1, 2]}


def trial(variant, order, seed):
    if (variant, seed) == ("b", 2):
        return "stopped"
    points = [MetricPoint("loss", step, seed / step, 0.0) for step in (1, 2)]
    return {"score": seed / 4, "seed": 7.0, "_": {"points": points}}


def csv(capsys, home, *arguments):
    text = run_report(capsys, home, "made", *arguments)
    return pandas.read_csv(io.StringIO(text), dtype={"id": str})


def test_the_frame_and_the_csv_file_have_a_row_for_each_trial(tmp_path, capsys):
    store_sweep(tmp_path, SPEC, trial)
    with pytest.warns(match="1 of 4 trials didn't finish"):
        frame = trialtree.results("made", home=tmp_path)
    assert list(frame)[:6] == ["variant", "order", "seed", "status", "score", "metric/seed"]
    assert list(frame.iloc[1])[:6] == ["a", "x+y", 2, "finished", 0.5, 7.0]
    written = csv(capsys, tmp_path, "--table=trials")
    assert list(written) == list(frame)
    assert written.drop(columns="error").equals(frame.drop(columns="error"))

    curves = trialtree.results("made", home=tmp_path, only={"seed": 2}, curves=True)
    assert curves[["variant", "metric", "step", "value"]].values.tolist() == [
        ["a", "loss", 1, 2.0],
        ["a", "loss", 2, 1.0],
    ]
    assert csv(capsys, tmp_path, "--table=curves", "--only=seed=2").equals(curves)


def test_the_csv_of_one_table_holds_no_prose(tmp_path, capsys):
    store_sweep(tmp_path, SPEC, trial, notes=["A note."])
    assert list(csv(capsys, tmp_path, "--table=results", "--format=csv")["variant"]) == ["a", "b"]


def test_a_running_sweep_is_shown_as_far_as_it_has_got(tmp_path, capsys):
    sweep = store_sweep(tmp_path, SPEC, trial)
    assert "has not finished: 3 of 4 trials" in run_report(capsys, tmp_path, "made")
    store_sweep(tmp_path, SPEC, lambda **_: "stopped", name="new")
    assert "0 of 4 trials" in run_report(capsys, tmp_path, "new")
    with leased(sweep.store) as lease:
        lease.sweep = sweep.record.id
        renew(sweep.store, lease)
        assert "is still running: 3 of 4 trials" in run_report(capsys, tmp_path, "made")


def test_a_running_search_shows_its_points_with_the_best_first(tmp_path):
    def point(variant, lr, seed):
        return "stopped" if (lr, seed) == (3, 2) else {"valid/loss": seed - lr}

    sweep = store_sweep(tmp_path, {"grid": {"lr": [1, 2, 3]}, "seeds": [1, 2]}, point)
    search = {"metric": "valid/loss", "space": sweep.record.spec.pop("grid")}
    sweep.record.spec["search"] = search
    assert shown(tables(sweep, "search")[0])[1:] == [
        ["default", "2", "finished", "-0.5"],
        ["default", "1", "finished", "0.5"],
        ["default", "3", "not ended", ""],
    ]
