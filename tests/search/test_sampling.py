"""What the samplers learn from complete, failed and invalid points."""

import pytest

pytestmark = pytest.mark.usefixtures("bowl")
RATES = "search.space={lr: {low: 1e-3, high: 1e3, log: true}}"
"""Training diverges in 45% of this range."""


def points(found):
    return list(found.branches["default"].points.values())


@pytest.mark.slow
@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 40), ("gp", 20)])
def test_a_sampler_leaves_the_rates_at_which_training_diverges(search, sampler, trials):
    found = search(RATES, f"search.sampler={sampler}", f"search.trials={trials}")
    chosen = points(found)[10:]
    assert all((p.status == "failed") == (p.params["lr"] > 2.025) for p in points(found))
    # Random points fail 45% of the time, and a sampler that ignores failures nearly always.
    assert sum(point.status == "failed" for point in chosen) < 0.45 * len(chosen)
    assert 0.3 < found.best(found.branches["default"])[0].params["lr"] < 2


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_conditions_invalid_points_and_two_objectives_together_resume(search, sampler):
    settings = (
        "search.space={optimiser: [plain, heavy], momentum: {low: 0.1, high: 0.9}, "
        "width: {low: 2, high: 30}, heads: [2, 3]}",
        "search.when={momentum: {optimiser: heavy}}",
        "search.other_metrics={size: minimize}",
        f"search.sampler={sampler}",
        "search.random_points=5",
    )
    before = [point.params for point in points(search(*settings, "search.trials=6"))]
    after = points(search(*settings, "search.trials=7"))
    assert [point.params for point in after[:6]] == before
    assert [point.status for point in after] == ["complete"] * 7
    assert all(("momentum" in p.params) == (p.params["optimiser"] == "heavy") for p in after)
