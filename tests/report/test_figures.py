"""The figures, sample outputs and sharing tree of a report."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.made import report_of, shown, store_sweep, tables
from trialtree.report.document import Picture
from trialtree.report.figures import curves, heatmaps, sharing_tree
from trialtree.report.results import Results
from trialtree.store.records import MetricPoint, StageUse
from trialtree.sweep_file.report_spec import Figure
from trialtree.sweep_file.schema import SweepFile

SPEC = {"variants": {"a": {}, "b": {}}, "grid": {"rate": [10, 1]}, "seeds": [1, 2]}


def trial(variant, rate, seed):
    if (variant, rate, seed) == ("b", 1, 2):
        return "failed"
    files = {
        "scores.json": {"test": [{"p": 10 * seed}, {"p": 4, "q": 20}]},
        "modules.json": {"p": ["p@0", "p@1"], "q": ["p@0", "q@1"]},
        "predictions/valid/t.txt": "unseen\n",
        "predictions/test/t.txt": "".join(f"{variant} says {i}\n" for i in range(3)),
        "examples/test/t.json": [
            {"context": t, "answers": list(t[1:])} for t in ("one", "one", "two")
        ],
    }
    points = [MetricPoint("s", step, step * seed * rate, 0) for step in (1, 2)]
    stages = [
        StageUse("1-p/train", f"k{seed}", 10.0),
        StageUse("score-2", f"{variant}{rate}{seed}", 1.0),
    ]
    return {"s": 2 * seed * rate, "_": {"artifacts": files, "points": points, "stages": stages}}


@pytest.fixture
def results(tmp_path):
    sweep = store_sweep(tmp_path, SPEC, trial)
    return Results(sweep, SweepFile.model_validate(sweep.record.spec))


def test_lines_show_the_means_over_seeds_and_the_caption_counts_excluded_trials(results):
    figure, remark = curves.curve(results, Figure(kind="curve", of="s"))
    assert [axes.get_title() for axes in figure.axes] == ["rate=10", "rate=1"]
    assert [list(line.get_ydata()) for line in figure.axes[1].lines] == [[1.5, 3], [1, 2]]
    assert remark.endswith("trials excluded: 1 failed")
    figure, _ = curves.sensitivity(results, Figure(kind="sensitivity", of="s", x="rate"))
    assert figure.axes[0].containers[0].lines[0].get_xydata().tolist() == [[1, 3], [10, 30]]


def test_a_matrix_is_the_mean_over_seeds_and_a_reused_module_keeps_its_colour(results):
    figure, _ = heatmaps.matrix(results, Figure(kind="matrix", of="scores.json#test"))
    assert [text.get_text() for text in figure.axes[0].texts] == ["15", "4", "20"]
    assert figure.axes[3].get_title() == "rate=1, b (1 of 2)"
    assert figure.axes[-1].get_ylabel() == "scores.json#test"  # The colour key.
    figure, _ = heatmaps.reuse(results, Figure(kind="reuse", of="modules.json"))
    first, second, reused, new = figure.axes[0].collections[0].get_facecolor().tolist()
    assert first == second == reused != new and len(figure.axes[0].texts) == 3


def test_without_configuration_there_are_figures_samples_and_the_time_saved(results):
    blocks = report_of(results.sweep, pictures="png").blocks
    assert [block.file for block in blocks if isinstance(block, Picture)] == [
        "figures/1-s-by-step.png",
        "figures/2-s-by-rate.png",
        "figures/stages.png",
    ]
    assert (
        "The trials used 14 stages, of which 9 are distinct. Computing each once took 27s, "
        "compared with 1m17s without sharing, a saving of 50s (65%)."
    ) in blocks
    assert shown(tables(results.sweep, "samples")[0]) == [
        ["input", "reference", "a", "b"],
        ["one (test/t, rate=10, seed=1)", "n (and 1 more)", "a says 0", "b says 0"],
        ["two (test/t, rate=10, seed=1)", "w (and 1 more)", "a says 2", "b says 2"],
    ]


@pytest.mark.parametrize(
    ("figure", "cause"),
    [
        ({"kind": "curve", "of": "t"}, "no trial logged the curve t."),
        ({"kind": "sensitivity", "of": "s", "x": "rat"}, "Did you mean 'rate'?"),
        ({"kind": "matrix", "of": "modules.json"}, "values that are not finite numbers"),
        ({"kind": "matrix", "of": "scores.json#tset"}, "no trial has any data in"),
        ({"kind": "reuse", "of": "predictions/test/t.txt"}, "is not a list or mapping"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(tmp_path, figure, cause):
    def without_stages(**axes):
        made = trial(**axes)
        return made if made == "failed" else made | {"_": made["_"] | {"stages": []}}

    sweep = store_sweep(tmp_path, SPEC | {"figures": {"It": figure}}, without_stages)
    [message] = [b for b in report_of(sweep, pictures="png").blocks if isinstance(b, str)]
    assert message.startswith("It: not drawn") and cause in message


@given(st.lists(st.lists(st.integers(1, 8), unique=True, min_size=1), min_size=1, max_size=8))
def test_the_tree_gives_each_trial_its_stages_and_counts_each_stage_once(keys):
    chains = {
        str(i): [StageUse("s", str(k), float(k)) for k in chain] for i, chain in enumerate(keys)
    }
    names, branches = sharing_tree.branches(chains)
    for row, name in enumerate(names):
        own = sorted((b.start, b.use) for b in branches if b.top <= row < b.top + b.trials)
        assert sorted(use for _, use in own) == sorted(chains[name])
        assert own[-1][0] + own[-1][1].seconds == sum(use.seconds for use in chains[name])
    assert sum(b.use.seconds for b in branches if not b.repeated) == sum(set().union(*keys))
