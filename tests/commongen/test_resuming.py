import pytest

from tests.harness import assert_resumes_exactly, inline, plan_of
from trialtree.execution.context import SweepContext
from trialtree.store.store import Store

pytestmark = pytest.mark.slow

STAGES = ("pretraining", "finetuning")


def test_both_stages_resume_exactly_with_the_best_epoch_so_far(tmp_path, save_model, no_java):
    settings = [
        "variants={ours: {}}",
        "seeds=[1]",
        f"config.model={save_model('bart')}",
        "config.data={source: synthetic, valid_sets: 4, test_sets: 2}",
        "config.n=32",
        "config.pretrain_on=sampled",
        "config.validate_every=1",
        "config.share_every=4",
        *(f"config.{stage}.{size}" for stage in STAGES for size in ("epochs=4", "batch_size=4")),
        "config.pretraining.epochs=8",
    ]
    ran = inline("bart_ablations", tmp_path, *settings)
    sweep_context = SweepContext.of(
        plan_of("bart_ablations", tmp_path, *settings), Store(tmp_path / "store")
    )
    trained = [request for request in ran.requests.values() if request.on == "group"]
    assert len(trained) == 3
    for request in trained:
        assert_resumes_exactly(sweep_context, request)
