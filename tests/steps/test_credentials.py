"""Steps get their credentials, and nothing else does. All the values here are made up."""

import os

import pytest

from trialtree.core import stand_ins

SWEEP = """
steps:
  train:
    run: python train.py {out} --api_key made_up_command_KEY {args}
    env: {GITHUB_TOKEN: made_up_variable_KEY}
  judge:
    run: [python, judge.py, "{train}", --seed, "{seed}", --hf_token, made_up_list_KEY]
    metrics: 'score (?P<score>\\S+)'
config: {openai_key: made_up_setting_KEY, pad_token: reserved_special_token_0}
"""
TRAIN = """
import json, os, pickle, sys
given = [*sys.argv[2:], os.environ["GITHUB_TOKEN"], os.environ["OPENAI_API_KEY"]]
print(given, open("llm.yaml").read())
json.dump(given, open(sys.argv[1] + "/given.json", "w"))
pickle.dump(given, open(sys.argv[1] + "/given.bin", "wb"))
open(sys.argv[1] + "/llm.yaml", "w").write(open("llm.yaml").read())
"""
JUDGE = """
import pickle, sys
given = pickle.load(open(sys.argv[1] + "/given.bin", "rb"))
assert "--pad_token=reserved_special_token_0" in given
if sys.argv[3] == "3":
    raise ValueError("refused " + sys.argv[-1])
print("score", (open(sys.argv[1] + "/given.json").read() + sys.argv[-1]).count("made_" + "up"))
"""


def forget():
    for name in stand_ins.held():
        del os.environ[name]


@pytest.fixture
def write(scripts, run):
    def write(key):
        files = {"s.yaml": SWEEP.replace("KEY", key), "train.py": TRAIN, "judge.py": JUDGE}
        for name, text in (files | {"llm.yaml": "api_key: made_up_file_1"}).items():
            scripts.put(name, text)
        run.environment["OPENAI_API_KEY"] = f"made_up_shell_{key}"

    yield write
    forget()


def test_steps_get_credentials_which_are_neither_stored_nor_inputs(
    write, run, scripts, mlflow_uri
):
    write("0001")
    setting = ("--set", "config.hub_token=made_up_option_0001")
    first = run("sweep", "s.yaml", "--json", *setting)
    assert first.json["trials"][0]["metrics"] == {"score": 6}
    failed = run("sweep", "s.yaml", "--set", "seeds=[3]", *setting, status=1)
    assert "ValueError: refused ***" in failed.err
    run("source", "s", "--output", scripts.home / "source")
    assert "made_up" not in first.out + first.err + failed.out + failed.err
    files = [*scripts.home.rglob("*"), scripts.home / mlflow_uri.removeprefix("sqlite:///")]
    assert [file for file in files if file.is_file() and b"made_up" in file.read_bytes()] == []

    write("0002")
    again = run("sweep", "s.yaml", "--json", "--set", "config.hub_token=made_up_option_0002")
    assert again.json["executed_by_stage"] == {}


def test_a_stored_sweep_asks_for_its_credentials_only_if_it_has_work(write, run, scripts):
    write("0001")
    run("sweep", "s.yaml")
    scripts.planned()  # Reading the file puts its credentials into this process's variables.
    held = stand_ins.held()
    forget()
    run("sweep", "s@last")
    more = ("sweep", "s@last", "--set", "seeds=[1, 2]", "--json")
    refused = run(*more, status=2).err
    assert "TRIALTREE_CREDENTIAL_CONFIG_OPENAI_KEY" in held and all(n in refused for n in held)
    run.environment |= held
    assert [trial["metrics"] for trial in run(*more).json["trials"]] == [{"score": 5}] * 2


@pytest.mark.parametrize(
    "section", ["config: {password: swordfish}", "grid: {api_key: [made_up_1, made_up_2]}"]
)
def test_what_may_be_a_part_of_the_experiment_is_refused(write, run, scripts, section):
    scripts.put("s.yaml", f"command: python train.py {{args}}\n{section}")
    assert "unclear whether" in run("sweep", "s.yaml", status=2).err
