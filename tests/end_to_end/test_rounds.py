"""Sweeps that add seeds until their claims are decided."""

from collections import Counter

import pytest

from tests.harness import sweep

METHOD = """\
import random
from trialtree import Config, stage

class Settings(Config):
    big: bool = True
    idle: bool = True
    broken_seed: int = 0

@stage
def fit(big: bool, idle: bool, seed: int) -> float:
    noise = random.Random(f"{big} {seed}").gauss(0, 1)
    return 100 * big + noise - (0 if idle else [1, 2, 0.2, 0.9, 0.1, -0.3, 1][(seed - 1) % 7])

def run(config: Settings, seed: int):
    if seed == config.broken_seed and not config.idle:
        raise ValueError("diverged")
    return {"score": fit(config.big, config.idle, seed)}
"""
FILE = "trainable: noisy:run\nablate: {big: false, idle: false}\nseeds: {min: 3, max: 6}\n"


@pytest.fixture
def study(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text(METHOD)
    (tmp_path / "s.yaml").write_text(FILE)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "s.yaml"


def seeds_of(result):
    return dict(Counter(trial["axes"]["variant"] for trial in result["trials"]))


def test_only_open_claims_get_seeds_and_a_second_run_continues(run, study):
    first = run("sweep", study, "--json")
    assert seeds_of(first.json) == {"full": 6, "no_big": 3, "no_idle": 6}
    assert first.json["stages"]["executed"] == 15
    assert first.json["plan"]["trials"]["total"] == 9
    assert "Rounds may add up to 9 more trials" in first.err
    assert "Adding 2 trials, to decide: full beats no_idle." in first.err
    claims = run("report", study, "--json").json["tables"][2]["rows"]
    assert [row[:2] for row in claims] == [
        ["full beats no_big", "supported"],
        ["full beats no_idle", "inconclusive"],
    ]
    assert "not run" not in first.err and "covers" not in first.err

    again = run("sweep", study, "--json").json
    assert again["plan"]["trials"] == {"total": 15, "stored": 15, "to_run": 0}
    assert again["trials"] == first.json["trials"] and again["stages"]["executed"] == 0
    more = run("sweep", "s@last", "--set", "seeds.max=20", "--json").json
    assert more["plan"]["trials"]["to_run"] == 2 <= more["stages"]["executed"]
    assert len(run("versions", "s", "--json").json["versions"]) == 1


def test_rounds_start_at_the_given_seeds(run, study):
    done = run("sweep", study, "--set", "seeds.first=[43, 8]", "--set", "seeds.max=4", "--json")
    seeds = {t["axes"]["seed"] for t in done.json["trials"] if t["axes"]["variant"] == "no_idle"}
    assert seeds == {43, 8, 44, 45} and "covers" not in done.err


def test_equality_within_a_margin_ends_the_rounds(run, study):
    claim = "claims.It does not matter={equal: [full, no_idle], margin: 20}"
    done = run("sweep", study, "--set", claim, "--json")
    assert seeds_of(done.json) == {"full": 3, "no_big": 3, "no_idle": 3}
    assert "supported" in done.err


def test_a_claim_that_is_unlikely_to_be_decided_gets_no_more_seeds(run, study):
    method = study.with_name("noisy.py")
    method.write_text(METHOD.replace("[1, 2, 0.2,", "[1, -1, 0.2,"))
    done = run("sweep", study, "--json")
    assert seeds_of(done.json) == {"full": 3, "no_big": 3, "no_idle": 3}
    assert "A verdict within 6 seeds has become unlikely." in done.err


def test_a_failed_trial_ends_the_rounds_of_its_claim(run, study):
    done = run("sweep", study, "--set", "config.broken_seed=4", "--json", status=1)
    assert seeds_of(done.json) == {"full": 4, "no_big": 3, "no_idle": 4}
    assert "The further seeds against no_idle are incomplete: 1 failed." in done.err
    assert "Deciding it" not in done.err
    again = run("sweep", study, "--set", "config.broken_seed=4", "--json", status=1)
    assert again.json["plan"]["trials"] == {"total": 11, "stored": 10, "to_run": 1}


def test_rounds_start_from_all_the_seeds_that_are_stored(run, study):
    method = study.with_name("noisy.py")
    method.write_text(METHOD.replace("[1, 2, 0.2, 0.9, 0.1,", "[1, -1, 0.2, 1.5, 1.5,"))
    run("sweep", study, "--set", "seeds=[1, 2, 3, 4, 5]")
    done = run("sweep", study, "--set", "seeds.max=40", "--json")
    assert seeds_of(done.json)["no_idle"] > seeds_of(done.json)["no_big"] == 5


def test_only_does_not_change_the_reference_of_the_default_claims(run, study):
    done = run("sweep", study, "--only", "variant=no_big,no_idle", "--json")
    assert seeds_of(done.json) == {"no_big": 3, "no_idle": 3}
    assert "full has not run" in done.err


def test_rounds_under_only_stop_when_the_report_has_a_verdict(run, study):
    # The stored `no_big` stays open, and so doubles the corrected p-value of `no_idle`.
    method = METHOD.replace("100 * big + ", "").replace("1, 2, 0.2, 0.9, 0.1,", "3, 5, 6, 4, 5,")
    study.with_name("noisy.py").write_text(method.replace("-0.3, 1]", "5.5, 5]"))
    study.write_text(FILE.replace("max: 6", "max: 20"))
    pair = ["--only", "variant=full,no_idle", "--json"]
    assert seeds_of(run("sweep", study, *pair).json) == {"full": 5, "no_idle": 5}
    run("sweep", study, "--only", "variant=no_big", "--only", "seed=1,2,3")

    def verdict():
        return run("report", study, "--json").json["tables"][2]["rows"][1]

    assert verdict()[:2] == ["full beats no_idle", "inconclusive"]
    assert seeds_of(run("sweep", study, *pair).json) == {"full": 6, "no_idle": 6}
    assert verdict()[:2] == ["full beats no_idle", "supported"]


def test_a_round_needs_its_other_side_to_be_selected_or_stored(run, study):
    run("sweep", study, "--set", "seeds=[1, 2, 3]")
    one_side = ["--only", "variant=no_idle", "--set", "seeds.max=30", "--json"]
    assert seeds_of(run("sweep", study, *one_side).json) == {"no_idle": 3}
    run("sweep", study, "--only", "variant=full", "--set", "seeds=[1, 2, 3, 4, 5]")
    assert seeds_of(run("sweep", study, *one_side).json) == {"no_idle": 5}


def test_a_joined_report_keeps_each_sweeps_own_design(run, study):
    run("sweep", study, "--set", "seeds.max=4")
    study.with_name("listed.yaml").write_text("extends: s.yaml\nseeds: [1, 2, 3, 4, 5, 6]")
    run("sweep", "listed.yaml")
    alone, joined = (
        run("report", *names, "--json").json["tables"] for names in (["listed"], ["listed", "s"])
    )
    assert [row[:6] for row in joined[1]["rows"][:2]] == [row[:6] for row in alone[1]["rows"]]
    assert [row[4] for row in joined[1]["rows"]] == [6, 6, 4, 3, 4]


def test_a_claim_at_one_point_adds_seeds_only_there(run, study):
    study.write_text(
        "trainable: noisy:run\nablate: {idle: false}\ngrid: {big: [true, false]}\n"
        "seeds: {min: 3, max: 5}\ntable: {average: big}\n"
        "claims: {It: {better: full, at: big=true}}"
    )
    done = run("sweep", study, "--json")
    assert Counter(t["axes"]["big"] for t in done.json["trials"]) == {True: 10, False: 6}
    [[_, mean, *_], _] = run("report", study, "--json").json["tables"][0]["rows"]
    assert 48 < mean < 52  # Seeds that lack one of the points are left out of the average.
    study.with_name("x.csv").write_text("variant,big,seed,score\nx,true,1,0\nx,false,1,0")
    assert "not run" not in run("report", study, "--import", "x.csv").out


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("seeds={min: 2, max: 5}", "seeds.min is 2"),
        ("seeds={min: 5, max: 4}", "max is 4, which is below min, 5"),
        ("seeds={min: 3}", "seeds.max is missing"),
        ("seeds={max: 5, step: 2}", "unknown key seeds.step"),
        ("ablate={}", "nothing to compare"),
        ("search={metric: valid, space: {broken_seed: [0, 9]}}", "a search needs a list"),
        ("claims.c={equal: [full, no_big]}", "the smallest difference that matters"),
        ("claims.c={equal: [full, no_big], better: full, margin: 1}", "can't be combined"),
        ("claims.c={than: full}", "better is missing"),
    ],
)
def test_bad_rounds_and_claims_are_refused(run, study, setting, cause):
    assert cause in run("plan", study, "--set", setting, status=2).err


@pytest.mark.slow
def test_rounds_run_on_ray(study, tmp_path):
    result = sweep(study, tmp_path / "home", "--set", "seeds.max=4")
    assert seeds_of(result) == {"full": 4, "no_big": 3, "no_idle": 4}
    assert all(t["status"] == "finished" and t["mlflow_run_id"] for t in result["trials"])
