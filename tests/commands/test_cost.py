import shutil
import sys
from dataclasses import replace

import pytest

from tests.harness import InlineSession, plan_of
from trialtree import InputError, Sketch, sketch, stage
from trialtree.commands import smoke
from trialtree.environment.machine import Machine, Resources
from trialtree.estimates.dry_run import DryRun
from trialtree.estimates.summary import cost_summary
from trialtree.execution.context import SweepContext
from trialtree.execution.trial_source import TrialSource
from trialtree.sites.budget import LimitReached, Limits
from trialtree.store.records import Timing
from trialtree.store.store import Store
from trialtree.store.timings import Timings

BRANCHING = """
from trialtree import Blob, Config, Sketch, sketch, stage

class Settings(Config):
    size: int = 10
    limit: int = 0

@stage(on="group")
def train(size: int, extra: bool) -> Blob:
    return Blob(size)

@stage
def decide(weights: Blob, limit: int) -> bool:
    return weights.load() > limit

@sketch(train)
def _train(size):
    return Sketch(Blob(0), work=size)

@sketch(decide)
def _decide():
    return Sketch(False, costliest=True)

def run(config: Settings, seed: int):
    if decide(train(config.size, False), config.limit):
        train(config.size, True)
    return {"done": 1}
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("toy", "mine"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield
    for name in ("toy", "mine"):
        sys.modules.pop(name, None)


def forecast(sweep, *settings, price=None, **options):
    plan = plan_of(sweep, sweep.parent, *settings, **options)
    return cost_summary(plan, None, Store(sweep.parent / "store"), price)


def run(sweep, *settings):
    plan = plan_of(sweep, sweep.parent, *settings)
    return InlineSession(sweep.parent).run(plan, TrialSource(plan.trials), None)


def mine(folder, code, more=""):
    (folder / "mine.py").write_text(code)
    (folder / "mine.yaml").write_text(f"trainable: mine:run\nresources: {{gpus: 0}}\n{more}")
    return folder / "mine.yaml"


def test_a_plan_runs_nothing_and_counts_what_then_runs(toy):
    cost = forecast(toy).cost
    assert not (toy.parent / "calls").exists()
    assert (cost.trials, cost.stages, cost.training_stages) == (4, (6, 6), (2, 2))
    assert cost.seconds.high is None and cost.untimed == ["base", "finish"]
    assert forecast(toy, share=False).cost.stages == (8, 8)
    assert run(toy).stages["executed"] == 6
    done = forecast(toy).cost
    assert (done.stored_trials, done.stored_stages, done.stages) == (4, 6, (0, 0))
    more = forecast(toy, "seeds=[1, 2, 3]").cost
    assert (more.stored_trials, more.stages, more.untimed) == (4, (3, 3), [])
    assert 0 < more.seconds.low < more.seconds.high and more.disk_bytes.low > 0


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("seeds=[3]", "base: seed is 3 (stored: "),
        ("variants={three: {factor: 3}}", "finish (×2): factor is 3 (stored: "),
        ("resources.cpus=2", "base (×2): threads is 2 (stored: 1)"),
    ],
)
def test_a_plan_says_why_a_stored_stage_is_not_reused(toy, setting, reason):
    run(toy)
    [explanation] = forecast(toy, setting).cost.not_reused
    assert explanation.startswith(reason)


@pytest.mark.slow
def test_changed_code_and_lost_results_are_named_too(toy):
    run(toy)
    assert "--no-share is on (stored: off)" in forecast(toy, share=False).text()
    for folder in ("trials", "blobs"):
        shutil.rmtree(toy.parent / "store" / folder)
    assert forecast(toy).cost.not_reused == [
        "base (×2): its stored result is damaged or was deleted"
    ]
    run(toy)
    code = toy.with_suffix(".py")
    code.write_text(code.read_text().replace("range(3)", "range(4)"))
    assert forecast(toy).cost.not_reused == ["base (×2): the code of toy changed"]


def test_a_decision_gives_a_range_that_holds_either_way(tmp_path):
    sweep = mine(tmp_path, BRANCHING, "grid: {limit: [0, 1, 99]}")
    assert forecast(sweep).cost.training_stages == (1, 4)
    assert run(sweep).executed_by_stage["mine:train"] == 2


def test_time_gpu_hours_disk_and_price_scale_with_the_work(tmp_path):
    sweep, store = mine(tmp_path, BRANCHING), Store(tmp_path / "store")
    plan = plan_of(sweep, tmp_path, "config.size=1000")
    plan.machine = Machine(2, ("a GPU",) * 2)
    plan.group_spec = plan.machine.group_spec(Resources(workers=2))
    assert cost_summary(plan, None, store, 2.0).as_json()["price"] == {"low": 0, "high": None}
    dry_run = DryRun(SweepContext.of(plan, store), {}, Timings(store), ())
    needs = dry_run.walk(plan.trials, costly=False).needs.values()
    kinds = {need.stage.path: need.workload.kind for need in needs}

    def time(name, work, seconds, setup):
        store.put_timings(name, [Timing(name, kinds[name], work, seconds, setup, 500, False)])

    # Of 10 units of work: 4 s to set up and 36 s for the rest. So 1,000 units take 3,604 s.
    time("mine:train", 10, 40.0, 4.0)
    time("mine:decide", 1, 0.0, 0.0)
    found = cost_summary(plan, None, store, 2.0)
    assert found.cost.seconds == pytest.approx((3604 / 1.25, 2 * 3604 * 1.25))
    assert found.cost.gpu_hours == pytest.approx([2 * s / 3600 for s in found.cost.seconds])
    assert found.price == pytest.approx([2 * hours for hours in found.cost.gpu_hours])
    assert found.cost.disk_bytes == (1000, 1500) and "48m03s to 2h30m" in found.text()
    time("mine:decide", 1, 1000.0, 0.0)  # A CPU stage takes time, but needs no GPU.
    slower = cost_summary(plan, None, store, None).cost
    assert slower.seconds.low == pytest.approx(4604 / 1.25)
    assert slower.gpu_hours.low == found.cost.gpu_hours.low
    plan.group_spec = replace(plan.group_spec, device="another GPU")
    assert cost_summary(plan, None, store, None).cost.untimed == ["train"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "beyond"),
    [
        ("@stage\ndef a() -> dict: return {}\ndef run(c: Config, seed: int): return a()", "a"),
        (
            "@stage\ndef a() -> int: return 0\ndef run(c: Config, seed: int):\n while a(): pass",
            "a",
        ),
        ("def run(c: Config, seed: int): raise SystemExit", "the trainable's start"),
    ],
)
def test_a_trial_that_cannot_be_followed_has_no_upper_bound(tmp_path, body, beyond):
    found = forecast(mine(tmp_path, f"from trialtree import Config, stage\n{body}"))
    assert found.cost.unseen == [beyond] and found.cost.stages.high is None
    if beyond == "a":
        cause = "it can't predict what runs after a."
    else:
        cause = "the dry run reached no stage"
    assert f"The plan has no upper bounds, because {cause}" in found.text()


def test_a_smoke_run_needs_a_shortened_config_and_a_sketch_needs_real_parameters(toy):
    with pytest.raises(InputError, match="Toy has no `shortened`"):
        smoke.trials_of(plan_of(toy, toy.parent), None)
    with pytest.raises(TypeError, match="no parameter colour"):
        sketch(stage(mine))(lambda colour: Sketch(0))


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h 30m", 5400), ("1.5D", 129_600)])
def test_a_time_limit_reads_as_people_write_it(text, seconds):
    assert Limits.parse(text, None).seconds == seconds


@pytest.mark.parametrize(
    "limits", [("90", None), ("0s", None), ("-1h", None), (None, 0.0), (None, float("nan"))]
)
def test_a_limit_without_a_unit_or_size_is_refused(limits):
    with pytest.raises(InputError, match="--max-"):
        Limits.parse(*limits)


def test_gpu_hours_count_while_workers_hold_gpus(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("trialtree.sites.budget.time.monotonic", lambda: clock[0])
    limits = Limits(gpu_hours=3, began=0.0)
    for clock[0], gpus in ((100, 4), (1900, 0), (9000, 0.5), (12_600, 0.5)):
        limits.count(gpus)
        limits.check()
    assert limits.gpu_hours_used == 2.5
    clock[0] += 3600
    limits.count(0)
    with pytest.raises(LimitReached, match="--max-gpu-hours"):
        limits.check()


def test_the_plan_counts_example_passes_before_anything_is_timed(tmp_path):
    counted = BRANCHING.replace("work=size", "work=size, passes=100 * size")
    variants = "variants: {a: {}, b: {limit: 50}, c: {size: 20}}"
    summary = forecast(mine(tmp_path, counted, variants))
    assert summary.cost.seconds.high is None
    assert "Training    3,000 to 7,000 example passes" in summary.text()
    assert summary.as_json()["example_passes"] == {"low": 3000, "high": 7000}
    partly = counted.replace("100 * size", "100 * size if size == 10 else None")
    assert forecast(mine(tmp_path, partly, variants)).cost.passes == (1000, None)
    assert "example passes" not in forecast(mine(tmp_path, BRANCHING, variants)).text()
