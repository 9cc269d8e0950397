"""The methods on the demo's tasks: what each does, what they share and what they report."""

import json

import pytest

from tests.harness import inline, plan_of
from trainables.lifelong import learner
from trainables.lifelong.config import Lifelong
from trainables.lifelong.orders import ORDERS
from trainables.lifelong.synthetic import VOCABULARY
from trialtree.store.store import Store
from trialtree.sweep_file import schema
from trialtree.values import codec

ONE_ORDER = ("grid.order=[[cnn, hotel, sql]]",)
SWEEPS = ("dmea_methods", "dmea_transfer", "dmea_similarity", "dmea_long", "dmea_task_types")


@pytest.fixture(scope="module")
def home(warm_home):
    return warm_home()


@pytest.fixture(scope="module")
def ran(home):
    ran = inline("dmea_methods", home, *ONE_ORDER)
    ran.records = {name.split()[0]: record for name, record in ran.records.items()}
    assert {record.error for record in ran.records.values()} == {None}
    return ran


def artifact(home, record, name):
    return Store(home / "store").blob(record.artifacts[name]).load()


def key(record, label):
    return next(use.key for use in record.stages if use.label == label)


def test_adapter_cl_neither_forgets_nor_transfers_and_finetune_forgets(ran, home):
    metrics = ran.records["adapter_cl"].metrics
    assert metrics["test/forgetting"] == metrics["test/bwt"] == metrics["test/fkt"] == 0
    assert metrics["test/score"] > 50
    record = ran.records["finetune"]
    assert artifact(home, record, "scores.json")["test"][0]["cnn"] > 80
    assert record.metrics["test/forgetting"] > 30 and record.metrics["test/bwt"] < -30


def test_methods_share_identical_stages(ran):
    def distinct(label, *methods):
        return len({key(ran.records[method], label) for method in methods})

    assert distinct("1-cnn/adapt", "dmea", "acm", "adapter_cl", "adapter_lamol") == 1
    assert distinct("1-cnn/finetune", "finetune", "ewc") == 1
    assert distinct("1-cnn/finetune", "lamol", "real_replay") == 1
    assert distinct("2-hotel/finetune", "finetune", "ewc", "lamol", "real_replay") == 4
    assert distinct("3-sql/alone/finetune", "finetune", "ewc", "multitask") == 1
    alone = key(ran.records["dmea"], "3-sql/alone/adapt")
    assert alone == key(ran.records["adapter_cl"], "3-sql/adapt")


def test_the_regularisers_reach_their_own_methods_only(ran):
    def argument(method, label, name):
        return ran.requests[key(ran.records[method], label)].arguments[name]

    assert [argument(m, "2-hotel/expand", "entropy_weight") for m in ("acm", "dmea")] == [0.01, 0]
    assert argument("ewc", "2-hotel/finetune", "pull")["strength"] == 1e6
    assert argument("finetune", "2-hotel/finetune", "pull") is None


@pytest.mark.parametrize("profile", schema.PROFILES)
@pytest.mark.parametrize("name", ["dmea_ablations", *(s for s in SWEEPS if "similarity" not in s)])
def test_expansion_is_long_enough_in_every_profile_to_prefer_a_new_module(name, profile):
    config = Lifelong.model_validate(schema.load(name, profile).spec.config)
    steps = config.expansion_epochs * (config.data.train_rows or 2536) / config.batch_size
    assert config.fixed_start < steps * (1 - config.held_share) * config.expansion_lr / 2
    # Otherwise a short search would hold DMEA to its start more firmly than ACM.
    assert config.initialization_scale == pytest.approx(config.fixed_start / 0.15, abs=0.001)


def test_only_the_two_references_read_the_examples_of_another_task(ran, home):
    tasks = plan_of("dmea_methods", home, *ONE_ORDER).trials[0].inputs["tasks"]["$value"]
    readers = set()
    for method, record in ran.records.items():
        for use in record.stages:
            if use.key not in ran.requests or use.label.endswith(("/predict", "/score")):
                continue
            text = json.dumps(ran.requests[use.key].arguments)
            for task in tasks:
                assert not any(rows[codec.BLOB] in text for rows in task["evaluation"].values())
                if (
                    task["train"][codec.BLOB] in text
                    and task["name"] != use.label[2:].split("/")[0]
                ):
                    readers.add(method)
    assert readers == {"multitask", "real_replay"}


def test_a_trial_reports_its_modules_sizes_and_pseudo_samples(ran, home):
    module, backbone = 2 * (2 * 64 * 16 + 64 + 16), (len(VOCABULARY) + 48) * 64 + 2 * 33_472 + 128
    sizes = {
        method: [record.metrics[f"parameters/{kind}"] for kind in ("backbone", "added", "trained")]
        for method, record in ran.records.items()
    }
    assert sizes["adapter_cl"] == [backbone, 6 * module, 2 * module]
    assert sizes["adapter_lamol"] == [backbone, 2 * module, 2 * module]
    assert sizes["ewc"] == [backbone, 0, backbone]
    shared = artifact(home, ran.records["adapter_lamol"], "modules.json")
    assert shared == {task: ["cnn@0", "cnn@1"] for task in ("cnn", "hotel", "sql")}
    for method in ("lamol", "adapter_lamol"):
        record = ran.records[method]
        lines = artifact(home, record, "pseudo/sql/hotel.txt").splitlines()
        [share] = [p.value for p in record.points if p.name == "well_formed/hotel"]
        assert len(lines) == 192 and share == sum(x.count("__ans__") == 1 for x in lines) / 192
    names = {point.name for point in ran.records["dmea"].points}
    assert names >= {"rank/sql", "similarity/sql/cnn", "reuse", "test/fkt", "valid/bwt"}


def test_forward_transfer_at_each_step_follows_from_the_stored_scores(ran, home):
    record = ran.records["ewc"]
    scores = artifact(home, record, "scores.json")
    gains = [scores["test"][i][t] - scores["alone"][t] for i, t in [(1, "hotel"), (2, "sql")]]
    assert record.metrics["steps/fkt/2"] == gains[0]
    assert record.metrics["steps/fkt/3"] == record.metrics["test/fkt"] == sum(gains) / 2


@pytest.mark.parametrize(("order", "tuned"), [("[res, tv]", 3), ("[res, cnn]", 2)])
def test_acm_replay_tunes_unshared_modules_only_among_similar_tasks(
    home, monkeypatch, order, tuned
):
    monkeypatch.setattr(learner, "strongest", lambda _, new: "res@0" if "@0" in new else new)
    settings = (f"grid.order=[{order}]", "config.fkt=false")
    ran = inline("dmea_methods", home, *settings, only=["variant=acm"])
    [record] = ran.records.values()
    adapting = ran.requests[
        next(u.key for u in reversed(record.stages) if u.label.endswith("/adapt"))
    ].arguments
    assert len(adapting["tuned"]["$value"]) == tuned and adapting["ratios"] is None
    assert [replay["route"]["task"] for replay in adapting["replays"]] == ["res"]


@pytest.mark.parametrize("name", SWEEPS[1:])
def test_the_other_sweeps_run(ran, home, name):
    order = "[sst, srl, squad]" if name == "dmea_task_types" else "[cnn, hotel, sql]"
    for record in inline(name, home, f"grid.order=[{order}]").records.values():
        assert record.error is None and record.metrics["test/score"] > 20


@pytest.mark.parametrize("name", SWEEPS)
def test_every_profile_keeps_every_variant_and_names_known_orders(name):
    specs = [schema.load(name, profile).spec for profile in schema.PROFILES]
    assert specs[0].variants == specs[1].variants == specs[2].variants
    for spec in specs:
        assert set(spec.grid["order"]).union(*spec.table.groups.values()) <= set(ORDERS)


def test_the_drawn_orders_have_the_tasks_that_the_paper_describes():
    eight, others = (
        {"e2e", "res", "hotel", "tv", "laptop", "sql", "woz", "cnn"},
        {"sst", "srl", "squad"},
    )
    long, types = ([ORDERS[f"{kind}-{i}"] for i in (1, 2, 3)] for kind in ("long", "types"))
    assert len(set(long)) == len(set(types)) == 3
    assert all(sorted(order) == sorted(eight) for order in long)
    assert all(len(set(order) & eight) == 2 and set(order) - eight == others for order in types)
