"""Stage one shares its epochs between trials of different lengths, if its rate is constant."""

import pytest

from tests.harness import inline, plan_of
from trialtree.estimates.dry_run import DryRun
from trialtree.estimates.summary import cost_summary
from trialtree.execution.context import SweepContext
from trialtree.store.store import Store
from trialtree.store.timings import Timings

pytestmark = pytest.mark.slow


@pytest.fixture
def settings(save_model, no_java):
    return [
        "variants={ours: {}}",
        "seeds=[1]",
        "grid={pretraining.epochs: [1, 2, 3]}",
        f"config.model={save_model('bart')}",
        "config.data={source: synthetic, valid_sets: 2, test_sets: 2}",
        "config.n=8",
        "config.pretrain_on=sampled",
        "config.pretraining.batch_size=4",
        "config.finetuning.epochs=1",
        "config.decoding={max_tokens: 4, beams: 1}",
    ]


@pytest.mark.parametrize(
    ("change", "epochs"),
    [
        ("config.share_every=1", 3),
        ("config.share_every=2", 4),
        ("config.share_every=null", 6),
        ("config.pretraining.warmup_steps=1", 6),
    ],
)
def test_the_plan_counts_the_epochs_that_have_to_run(tmp_path, settings, change, epochs):
    plan, store = plan_of("bart_ablations", tmp_path, *settings, change), Store(tmp_path / "store")
    dry_run = DryRun(SweepContext.of(plan, store), plan.blobs, Timings(store), [])
    for costly in (False, True):
        needs = dry_run.walk(plan.trials, costly=costly).needs.values()
        assert sum(n.workload.work for n in needs if n.stage.name == "pretrain") == epochs * 8
    assert cost_summary(plan, None, store, None).cost.passes == ((epochs + 3) * 8,) * 2


def test_shared_epochs_give_the_weights_of_a_straight_run(tmp_path, settings):
    def computed(ran, name):
        return [r for r in ran.requests.values() if r.stage.endswith(f":{name}")]

    shared = inline("bart_ablations", tmp_path, *settings)
    assert (len(computed(shared, "pretrain")), len(computed(shared, "finetune"))) == (3, 3)
    longest = shared.records["ours pretraining.epochs=3 seed=1"]
    assert [p.step for p in longest.points if p.name == "pretrain/loss"] == [2, 4, 6]
    # Stage two is found in the store only if it gets the very same weights.
    straight = inline("bart_ablations", tmp_path, *settings, "config.share_every=null")
    assert len(computed(straight, "pretrain")) == len(straight.requests) == 3
    assert {record.status for record in straight.records.values()} == {"finished"}
