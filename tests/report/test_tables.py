"""The layout, cells and notes of results tables."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.made import records, shown, store_sweep, tables
from trialtree.report.numbers import number
from trialtree.sweep_file import schema

TWO = {"variants": {"a": {}, "b": {}}, "grid": {"order": ["x", "y"]}, "seeds": [1, 2]}


def plain(variant, order, seed):
    return {"score": {"a": 10, "b": 20}[variant] + 5 * (order == "y") + seed, "loss": len(order)}


def test_one_metric_has_a_column_for_each_point_and_no_gap_is_averaged_away(tmp_path):
    def trial(variant, order, seed):
        gaps = {("b", "x", 2): "failed", ("c", "x", 1): "stopped", ("c", "x", 2): None}
        gaps |= {("b", 3, 1): "failed", ("b", 3, 2): "failed", ("c", 3, 1): {"score": None}}
        return gaps.get((variant, order, seed), {"score": seed * 3 + 10 * (variant != "a")})

    spec = {"variants": dict.fromkeys("abc"), "grid": {"order": ["x", 3]}, "seeds": [1, 2]}
    sweep = store_sweep(tmp_path, spec, trial, notes=["Synthetic."])
    [table] = tables(sweep)
    assert table.title == "Results: score" and table.notes[-1] == "Synthetic."
    assert shown(table) == [
        ["variant", "x", "order=3"],
        ["a", "4.50 ± 2.12 (n=2)", "4.50 ± 2.12 (n=2)"],
        ["b", "13.00 (n=1, 1 failed)", "failed"],
        ["c", "not run", "16.00 (n=1, 1 missing)"],
    ]
    assert table.rows[1][1].runs == ["b-x-1", "b-x-2"]
    assert not tables(sweep, "differences")


def test_several_metrics_are_columns_and_the_best_variant_of_each_point_is_bold(tmp_path):
    def trial(variant, order, seed):
        return {"acc": {"a": 0.5, "b": 0.75}[variant], "val_loss": 2.0 + (variant == "b"), "k": 1}

    spec = TWO | {"seeds": [1], "table": {"labels": {"acc": "Accuracy"}}}
    assert shown(tables(store_sweep(tmp_path, spec, trial))[0])[:3] == [
        ["order", "variant", "Accuracy", "val_loss ↓", "k"],
        ["x", "a", "0.500", "2.00*", "1.00"],
        ["x", "b", "0.750*", "3.00", "1.00"],
    ]
    spec["table"] = {"best": {"acc": "lowest", "val*": "none"}}
    [table] = tables(store_sweep(tmp_path, spec, trial))
    assert [[cell.bold for cell in row[2:4]] for row in table.rows[:2]] == [[1, 0], [0, 0]]


def test_a_group_is_the_mean_of_complete_seeds_and_follows_its_points(tmp_path):
    def trial(variant, order, seed):
        return "failed" if (variant, order, seed) == ("b", "y", 2) else plain(variant, order, seed)

    groups = {"g": ["x", "y", "z"], "absent": ["v"]}
    table = {"metrics": ["score"], "columns": ["variant"], "groups": groups}
    sweep = store_sweep(
        tmp_path, TWO | {"grid": {"order": ["x", "y", "w"]}, "table": table}, trial
    )
    [table] = tables(sweep)
    assert [row[0] for row in shown(table)] == ["order", "x", "y", "g", "w"]
    assert shown(table)[3] == ["g", "14.00 ± 0.71 (n=2)", "23.50 (n=1, 1 failed)"]
    assert "g is the mean over x; y (2 of its 3 points)." in table.notes
    assert "No point of the group absent has run." in table.notes


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.permutations(["variant", "order", "metric", "seed"]), st.integers(0, 4), st.integers(0, 4)
)
def test_any_layout_shows_every_value_once(axes, rows, columns):
    def trial(variant, order, seed):
        base = 100 * (variant == "b") + 10 * (order == "y") + seed
        return {"p": base, "q": base + 1000}

    layout = {"rows": axes[:rows], "columns": axes[rows : rows + columns]}
    with tempfile.TemporaryDirectory() as home:
        [table] = tables(store_sweep(Path(home), TWO | {"table": layout}, trial))
    seeds = [1, 2] if "seed" in axes[: rows + columns] else [1.5]
    expected = [m + v + o + s for m in (0, 1000) for v in (0, 100) for o in (0, 10) for s in seeds]
    assert sorted(c.values[""] for row in table.rows for c in row[table.labels :]) == expected
    assert set(layout["rows"]) <= set(table.header[: table.labels])


def test_an_axis_is_averaged_only_when_asked(tmp_path):
    sweep = store_sweep(tmp_path, TWO | {"table": {"metrics": "score", "average": "order"}}, plain)
    assert shown(tables(sweep)[0]) == [
        ["variant", "score"],
        ["a", "14.00 ± 0.71"],
        ["b", "24.00 ± 0.71*"],
    ]
    assert records(tables(sweep, "differences")[0])[0]["pairs"] == 4


def test_an_n_that_all_cells_share_is_stated_once_and_still_exported(tmp_path):
    [table] = tables(store_sweep(tmp_path, TWO | {"table": {"metrics": "score"}}, plain))
    assert "n=" not in str(shown(table)) and "over n=2 seeds" in table.notes[0]
    assert records(table)[0]["x n"] == 2


def test_the_grid_may_have_an_axis_called_metric(tmp_path):
    spec = {"grid": {"metric": ["l1", "cos"]}}
    sweep = store_sweep(tmp_path, spec, lambda variant, metric, seed: {"acc": len(metric)})
    assert shown(tables(sweep)[0]) == [
        ["config.metric", "acc"],
        ["l1", "2.00"],
        ["cos", "3.00*"],
    ]


def test_details_show_the_metrics_that_trials_have(tmp_path):
    def trial(variant, order, seed):
        return {"s": 1, "t1": 2, "t2": None} if order == "x" else {"s": 1, "t3": 1234567}

    table = {"metrics": ["s"], "details": {"Tasks": ["t*", "u"], "More": ["v"]}}
    sweep = store_sweep(tmp_path, {"grid": TWO["grid"], "table": table}, trial, notes=["Mind."])
    _, tasks = tables(sweep)
    assert shown(tasks) == [
        ["order", "t1", "t2", "t3"],
        ["x", "2.00", "missing", "-"],
        ["y", "-", "-", "1,234,567"],
    ]
    assert tasks.notes[-1] == "Mind."


def test_equal_outputs_are_flagged_but_equal_scores_alone_are_not(tmp_path):
    def trial(variant, order, seed):
        text = "other\n" if (variant, order, seed) == ("b", "y", 2) else "same\n"
        return {"s": seed, "_": {"artifacts": {"predictions/p.txt": text, "log.txt": variant}}}

    sweep = store_sweep(tmp_path, TWO, trial)
    [table] = tables(sweep)
    assert shown(table)[2] == ["b", "1.50 ± 0.71 (†)", "1.50 ± 0.71"]
    assert "† Changed nothing: the outputs are identical to those of a." in table.notes[0]
    readings = [row["reading"] for row in records(tables(sweep, "differences")[0])]
    assert shown(tables(sweep, "samples")[0])[1] == ["line 1 (p, x, seed=1)", "same", "same"]
    assert readings == ["changed nothing", "too few seeds", "too few seeds"]


@pytest.mark.parametrize("profile", ["paper", "small"])
def test_published_values_go_in_matching_columns_or_in_a_separate_table(tmp_path, profile):
    rows = {"a": {"x": 9.5, "y": 9}, "Theirs": {"y": 8.25, "elsewhere": 7}}
    table = {"metrics": ["score"], "published": {"source": "S", "rows": rows}}
    sweep = store_sweep(tmp_path, TWO | {"table": table}, plain, profile=profile)
    [ours], [separate] = tables(sweep), tables(sweep, "published")
    assert shown(ours)[3:] == [["a", "9.50", "9.00"], ["Theirs", "-", "8.25"]]
    assert shown(separate) == [["published", "elsewhere"], ["Theirs", "7"]]
    for heading in (ours.sections[2], separate.title, records(ours)[2]["source"]):
        assert heading.startswith("Published")
        assert ("not comparable" in heading) == (profile != "paper")


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from([None, 0, 2]))
def test_a_printed_number_keeps_its_sign_and_is_zero_only_if_it_is(value, places):
    printed = float(number(value, places).replace(",", ""))
    assert (printed > 0, printed < 0) == (value > 0, value < 0)


@pytest.mark.parametrize(
    "name",
    [n for n in schema.shipped() if not n.endswith(("_search", "_long", "_task_types"))],
)
def test_each_published_figure_of_a_shipped_sweep_is_under_its_own_cell(tmp_path, name):
    """Each trial returns the published value, so a misplaced value differs from its cell."""
    spec = schema.load(name, schema.profiles_of(name)[-1]).spec
    layouts = [t for t in (spec.table, *spec.table.layouts.values()) if t.published]
    figures = [
        (set(f"{row}, {column}".replace(" = ", "=").split(", ")), layout.published.metric, value)
        for layout in layouts
        for row, columns in layout.published.rows.items()
        for column, value in columns.items()
    ]
    renamed = {"Two-stage BART": "ours"}

    def trial(seed, **axes):
        own, metrics = {*axes.values(), *(f"{a}={v}" for a, v in axes.items())}, {}
        for names, metric, value in figures:
            rest = {renamed.get(name, name) for name in names} - own
            parts = dict(
                n.split("=") for n in rest if n.startswith(("step=", "trained", "tested"))
            )
            rest = [n for n in rest if n.partition("=")[0] not in parts]
            if metric:
                rest.append(metric)
            if len(rest) == 1:
                key = rest[0] + (f"/{parts['step']}" if "step" in parts else "")
                if "tested" in parts:
                    key = f"size_{parts['tested']}/after_{parts['trained']}/{key}"
                metrics[key] = value[0] if isinstance(value, tuple) else value
        return dict(sorted(metrics.items()))

    sweep = store_sweep(tmp_path, spec.model_dump(mode="json", exclude_unset=True), trial)
    assert not tables(sweep, "published")
    placed = 0
    for table in (table for table in tables(sweep) if table.sections):
        [start], rows = table.sections, table.rows
        ours = {tuple(c.text for c in row[: table.labels]): row for row in rows[:start]}
        for row in rows[start:]:
            key = tuple(renamed.get(c.text, c.text) for c in row[: table.labels])
            for column, cell in enumerate(row[table.labels :], table.labels):
                if (value := cell.values[""]) is not None:
                    placed += 1
                    if name != "bart_main" or key == ("ours",):  # The rest are others' systems.
                        assert ours[key][column].values[""] == pytest.approx(value, abs=0.051)
    assert placed == len(figures)


@pytest.mark.parametrize("profile", schema.PROFILES)
def test_the_shipped_claims_name_what_the_sweeps_have(tmp_path, profile):
    without_claims = ("_search", "_cause", "_replication", "_lora")
    for name in (name for name in schema.shipped() if not name.endswith(without_claims)):
        spec = schema.load(name, profile).spec
        metrics = dict.fromkeys((claim.metric for claim in spec.claims.values()), 1.0)
        data = spec.model_dump(mode="json", exclude_unset=True)
        sweep = store_sweep(tmp_path, data, lambda m=metrics, **_: dict(m), name=name)
        for row in records(tables(sweep, "claims")[0]):
            unrun = (name, profile, row["evidence"]) == (
                "dmea_methods",
                "small",
                "random has not run.",
            )
            assert unrun or "has not run" not in row["evidence"], row


def test_trial_notes_appear_under_the_table_with_the_names_of_their_trials(tmp_path):
    def trial(variant, seed):
        lines = {"a": "Common.\n", "b": f"Common.\n\nOnly\x1bseed {seed}.\n"}.get(variant)
        return {"score": 1.0, "_": {"artifacts": {"caveats.txt": lines} if lines else {}}}

    spec = {"variants": {"a": {}, "b": {}, "c": {}}, "seeds": [1, 2]}
    assert tables(store_sweep(tmp_path, spec, trial))[0].notes[-3:] == [
        "a seed=1, a seed=2, b seed=1 and 1 more: Common.",
        "b seed=1: Only\ufffdseed 1.",
        "b seed=2: Only\ufffdseed 2.",
    ]
    many = store_sweep(tmp_path, {"variants": {"b": {}}, "seeds": list(range(12))}, trial)
    assert tables(many)[0].notes[-1].endswith("runs for 3 more notes.")


def test_a_mean_over_data_sets_takes_the_one_metric_that_each_has(tmp_path):
    def main(name, second):
        table = {"metrics": ["mcc", second], "groups": {"Avg": ["A", "B"]}}
        spec = {"variants": {"x": {}, "y": {}}, "grid": {"data": ["A", "B"]}, "table": table}
        scores = {"A": {"mcc": 60}, "B": {second: 80}}
        return tables(store_sweep(tmp_path, spec, lambda data, **_: scores[data], name=name))[0]

    assert shown(main("same", "acc"))[1] == ["x", "60.00", "80.00", "70.00"]
    assert "70.00" not in str(shown(main("opposite", "loss")))
