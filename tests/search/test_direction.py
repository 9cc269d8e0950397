"""A search and its table agree on which way a metric is better."""

import json
from dataclasses import replace

import pytest

from tests.report.made import report_of, store_sweep, tables
from trialtree import Blob, InputError
from trialtree.core import metric_names, splits
from trialtree.planning import search_checks
from trialtree.report.build import FINDINGS
from trialtree.search.confirmation import sweep_of
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import direction
from trialtree.sweep_file.schema import SweepFile

NAMES = {
    -1: "valid/loss valLoss bpb cross_entropy CrossEntropy eval_loss val_WER reward_loss valNLL "
    "loss_at_best_acc time_to_accuracy neg_log_likelihood test/forgetting top1_error loss/squad",
    1: "valid/score acc pass@1 chrF++ rougeL error_detection_f1 samples_per_second bleu_4 "
    "test/time_qa/accuracy loss_weighted_F1 BERTScore",
    None: "value glossary neg_mean_squared_error accuracy_drop error_reduction loss_scale",
}


@pytest.mark.parametrize("sign", NAMES)
def test_a_clear_name_gives_the_direction(sign):
    names = NAMES[sign].split()
    assert {name: metric_names.sign(name) for name in names} == dict.fromkeys(names, sign)


def test_the_prefix_eval_means_validation():
    names = ["eval_loss", "eval/f1", "train/eval_loss", "eval/valid_f1"]
    assert all(map(splits.is_validation, names))
    assert list(map(splits.on_test, names)) == [
        *("test_loss", "test/f1", "train/test_loss", "eval/test_f1")
    ]
    assert not any(map(splits.is_validation, ["eval_test_f1", "human_eval/pass", "retrieval_f1"]))


def spec_of(search, **rest):
    search = {"space": {"x": [1, 2]}, **search}
    return SweepFile.model_validate({"trainable": "a:b", "search": search, **rest})


@pytest.mark.parametrize(
    ("search", "best", "goal", "reason"),
    [
        ({"metric": "valid/loss"}, {}, "minimize", "judging by its name"),
        ({"metric": "valid/loss", "direction": "maximize"}, {}, "maximize", "the opposite"),
        ({"metric": "valid/x"}, {"test/*": "lowest"}, "minimize", "table.best"),
    ],
)
def test_the_direction_is_inferred_and_explained(search, best, goal, reason):
    spec = spec_of(search, table={"best": best})
    assert direction.directed_search(spec).direction == goal
    assert reason in direction.explain_search(spec)


@pytest.mark.parametrize(
    ("search", "key"),
    [
        ({"metric": "valid/x"}, "search.direction"),
        ({"metric": "valid/f1", "pruning": {"curve": "valid/x"}}, "search.pruning.direction"),
    ],
)
def test_a_search_does_not_guess_its_direction(search, key):
    with pytest.raises(InputError, match=f"valid/x does not say which way is better. Set {key} "):
        search_checks.check(spec_of(search), "s.yaml")
    search_checks.check(spec_of(search, table={"best": {"valid/x": "lowest"}}), "s.yaml")


def test_a_pruning_curve_has_its_own_direction():
    spec = spec_of({"metric": "valid/loss", "pruning": {"curve": "train/valid_accuracy"}})
    assert direction.directed_search(spec).pruning.direction == "maximize"
    spec = spec_of({"metric": "valid/f1", "pruning": {"curve": "train/eval_loss"}})
    assert direction.directed_search(spec).pruning.direction == "minimize"


def test_a_study_in_the_wrong_direction_decides_no_winner(hill, search, source):
    code = hill.with_suffix(".py")
    code.write_text(code.read_text().replace("valid/score", "valid/loss"))
    settings = ["search.metric=valid/loss", "search.space={x: [1, 3]}", "table.best={'*': none}"]
    wrong = search(*settings, "search.direction=maximize")
    assert wrong.stored_winners() == {"default": {"x": 3}}
    assert source(*settings).stored_winners() == {}
    right = search(*settings)
    assert right.stored_winners() == {"default": {"x": 1}}
    for found, sign in ((wrong, 1), (right, -1)):
        table = sweep_of(found, found.stored_winners()).spec.table
        assert direction.in_table(table, "test/loss").sign == sign


@pytest.mark.parametrize(("metric", "warned"), [("valid/loss", True), ("valid/score", False)])
def test_released_findings_in_the_wrong_direction_get_a_warning(tmp_path, metric, warned):
    spec = {"search": {"metric": metric, "space": {"x": [1, 2]}}}
    sweep = store_sweep(tmp_path, spec, lambda **_: {metric: 1})
    blob = Blob.of_bytes(json.dumps({"blocks": ["Found."], "confirmation": None}).encode())
    sweep.store.put_blobs([blob])
    sweep = StoredSweep(sweep.store, replace(sweep.record, files={FINDINGS: blob.name}))
    assert ("wrong direction" in report_of(sweep).blocks[0]) == warned


@pytest.mark.parametrize(
    ("best", "bold", "verdict"),
    [({}, [], "inconclusive"), ({"x": "lowest"}, ["a"], "supported")],
)
def test_an_unclear_name_gets_no_best_and_no_verdict(tmp_path, best, bold, verdict):
    spec = {
        "variants": {"a": {}, "b": {}},
        "seeds": [1, 2, 3, 4],
        "table": {"best": best},
        "claims": {"A wins": {"better": "a", "than": "b", "metric": "x"}},
    }
    sweep = store_sweep(
        tmp_path, spec, lambda variant, seed: {"x": (1 if variant == "a" else 2) * (100 + seed)}
    )
    found = {kind: tables(sweep, kind)[0] for kind in ("results", "claims")}
    assert [row[0].text for row in found["results"].rows if row[1].bold] == bold
    assert found["claims"].rows[0][1].text == verdict
    for text in (" ".join(found["results"].notes), found["claims"].rows[0][2].text):
        assert ("Set `table.best` to say whether x should be" in text) == (not best)
