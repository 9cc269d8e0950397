"""Lifelong training stages give the same result when they resume from a checkpoint."""

from tests.harness import assert_resumes_exactly, inline, plan_of
from trialtree.execution.context import SweepContext
from trialtree.store.store import Store


def test_expansion_and_adaptation_with_remeasured_ratios_resume_exactly(warm_home):
    home = warm_home()
    reusing = "{remeasure: true, initialization: false, c: 5}"
    settings = [f"variants={{dmea: {reusing}}}", "grid.order=[[e2e, res]]", "seeds=[1]"]
    ran = inline("dmea_ablations", home, *settings)
    sweep_context = SweepContext.of(
        plan_of("dmea_ablations", home, *settings), Store(home / "store")
    )
    last = {request.stage.rpartition(":")[2]: request for request in ran.requests.values()}
    assert last["adapt"].arguments["ratios"] and last["adapt"].arguments["remeasure_with"]
    for name in ("expand", "adapt"):
        assert_resumes_exactly(sweep_context, last[name])
