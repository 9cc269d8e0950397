"""`init` on scripts. The real parser of each library reads the command that it writes."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.end_to_end.terminal import Terminal
from tests.starters.running import received
from trialtree import InputError
from trialtree.starters.yaml_text import Line, block
from trialtree.sweep_file.strict_yaml import parse

PARSER = "import argparse, json, pathlib\np = argparse.ArgumentParser()\n"
SHOW = "\nprint(json.dumps(vars(p.parse_args()), default=str))\n"


def test_argparse_gets_its_own_defaults_and_each_change(init):
    options = """
RATE = 1e-3
p.add_argument("data", nargs="?", default="my data.csv")
p.add_argument("--layers", type=int, nargs="+", default=[64, 32])
p.add_argument("-l", "--learning-rate", type=float, default=RATE, help="Rate\\nsteps: x")
p.add_argument("-b", type=int, default=1e2)
p.add_argument("--language", default="no")
p.add_argument("--prompt", default="{out} it's $(x) #1: \\n")
p.add_argument("--untyped", default=3)
p.add_argument("--computed", type=int, default=len("abc"))
p.add_argument("--shuffle", type=bool, default=False)
p.add_argument("--tag", action="append", default=["a"])
p.add_argument("--fp16", action="store_true")
p.add_argument("--no-cache", dest="cache", action="store_false")
p.add_argument("--amp", action=argparse.BooleanOptionalAction, default=True)
p.add_argument("--args", default="x")
p.add_argument("--model.size", type=int, default=2)
p.add_argument("--model", default="bert")
p.add_argument("--random-seed", type=int, default=0)
p.add_argument("--save_dir", type=pathlib.Path, default="runs/bert.base")
p.add_argument("--output", default="results/scores.json")
"""
    made = init({"train.py": PARSER + options + SHOW})
    own = {"random_seed": 7, "save_dir": "OUT", "output": "OUT/scores.json"}
    expected = received(["python", "train.py"]) | own
    assert received(made.command()) == expected
    changes = {"fp16": True, "layers": [8], "b": 4, "data": "x", "computed": 1, "shuffle": True}
    assert received(made.command(**changes, **{"cache": False, "amp": False})) == (
        expected | changes | {"cache": False, "amp": False}
    )
    assert made.spec.config["learning-rate"] == 0.001 and made.spec.seeds == (1, 2, 3)
    assert "empty folder is passed to --save_dir." in made.notes


def test_required_options_are_named_and_credentials_are_left_out(init):
    options = """
p.add_argument("corpus")
p.add_argument("--name", required=True)
p.add_argument("--api_key", default="abc123")
for size in "ab":
    p.add_argument(f"--{size}")
"""
    made = init({"train.py": PARSER + options})
    with pytest.raises(InputError, match="corpus is still CHANGE_ME"):
        made.plan()
    assert made.spec.config == {"corpus": "CHANGE_ME", "name": "CHANGE_ME"}
    assert made.spec.seeds == (1,) and "abc123" not in made.path.read_text()
    for words in ("in corpus and name", "api_key looks", "line 8", "a seed", "an output folder"):
        assert words in made.notes


def test_defaults_are_not_copied_where_passing_them_could_change_the_run(init):
    options = """
p.add_argument("--warmup", type=int, default=5)
p.set_defaults(warmup=9)
either = p.add_mutually_exclusive_group()
either.add_argument("--epochs", type=int, default=1000)
either.add_argument("--steps", type=int, default=2000)
"""
    made = init({"run.py": PARSER + options + SHOW})
    assert received(made.command(steps=3)) == {"warmup": 9, "epochs": 1000, "steps": 3}
    assert "calls set_defaults" in made.notes


def test_options_are_found_in_an_imported_module_and_nothing_is_run(init):
    made = init(
        {
            "src/train.py": "import helper\nfrom opts import p\nopen('ran', 'w')",
            "src/helper.py": "if __name__ == '__main__':\n    p.add_argument('--x', default='y')",
            "src/opts.py": PARSER
            + "p.add_argument('--lr', type=float, default=1)\nopen('ran','w')",
        }
    )
    assert made.command() == ["python", "src/train.py", "--lr=1.0"]
    assert made.path == Path("train.yaml") and not Path("ran").exists()


def test_a_script_with_relative_imports_is_run_as_a_module(init):
    options = PARSER + "p.add_argument('--lr', type=float, default=1)"
    made = init({"my/train.py": "from .opts import json, p" + SHOW, "my/opts.py": options})
    assert received(made.command(lr=2)) == {"lr": 2.0}


def test_hugging_faces_parser(init):
    script = """
        from transformers import HfArgumentParser, Seq2SeqTrainingArguments
        from arguments import ModelArguments
        parser = HfArgumentParser((ModelArguments, Seq2SeqTrainingArguments))
        model, training = parser.parse_args_into_dataclasses()
        if training.do_train: ...
    """
    classes = """
        @dataclass
        class Base:
            max_length: Optional[int] = 128
        @dataclass
        class ModelArguments(Base):
            model_name: str = field(metadata={"help": "The model."})
            fast: bool = field(default=True)
            cache: Optional[str] = None
    """
    made = init({"train.py": script, "arguments.py": classes})
    assert made.command(model_name="t5", fast=False, learning_rate=0.1)[2:] == [
        *("--seed=7", "--output_dir=OUT", "--max_length=128", "--model_name=t5", "--fast=False"),
        *("--do_train=True", "--do_eval=True", "--learning_rate=0.1"),
    ]
    assert "Any field of Seq2SeqTrainingArguments" in made.notes


def test_hydra(init):
    script = """
        import hydra, json, omegaconf
        @hydra.main(version_base=None, config_path="conf", config_name="base")
        def main(config):
            print(json.dumps(omegaconf.OmegaConf.to_container(config, resolve=True)))
        main()
    """
    config = """
        defaults: [{model: small}, _self_]
        train: {lr: 1e-3, seed: 0, note: "a, b", same: "${train.lr}", amp: false}
    """
    models = {f"conf/model/{n}.yaml": f"size: {n}" for n in ("small", "large")}
    made = init({"train.py": script, "conf/base.yaml": config} | models)
    assert received(made.command(model="large", train={"lr": 0.5})) == {
        "model": {"size": "large"},
        "train": {"lr": 0.5, "seed": 7, "note": "a, b", "same": 0.5, "amp": False},
    }
    assert Path("OUT/.hydra").is_dir() and "One of: large, small." in made.path.read_text()


@pytest.mark.parametrize("name", ["my {lr} #1: it's.py", "no.sh"])
def test_any_other_script_gets_a_skeleton_that_runs_it(init, name):
    Path("sweeps").mkdir()
    made = init({name: "import wandb"}, Path("sweeps/first.yaml"))
    assert made.command(lr=1) == ["python" if name.endswith("py") else "bash", name, "--lr=1"]
    assert made.plan().sweep.folder == Path.cwd()
    assert "No options" in made.notes


def test_bad_input_writes_nothing(init):
    for name, text, cause in [
        ("a.py", "x = 1\ndef f(:", "a.py, line 2: not valid Python"),
        ("a.ipynb", "{}", "is not a script"),
        ("a.yml", "- 1", "must be a mapping"),
    ]:
        with pytest.raises(InputError, match=cause):
            init({name: text})
    assert not list(Path().glob("*.yaml"))


@pytest.mark.slow
def test_the_command_never_overwrites_a_file(tmp_path):
    run = Terminal(tmp_path, {})
    (tmp_path / "train.py").write_text(PARSER)
    (tmp_path / "train.yaml").write_text("mine")
    assert "--output" in run("init", "train.py", status=2).err
    assert (tmp_path / "train.yaml").read_text() == "mine"
    assert "trialtree sweep 'a b.yaml'" in run("init", "train.py", "--output", "a b.yaml").out
    assert run("init", "train.py", "--output", "c.yaml", "--json").json["file"] == "c.yaml"


TEXTS = st.text() | st.sampled_from(["no", "1e-3", "010", "1:4", "null", "~", "<<", "a #b", "Off"])
VALUES = st.recursive(
    TEXTS | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)


@given(TEXTS, VALUES, st.text())
def test_every_value_reads_back_as_itself_whatever_its_comment(key, value, comment):
    text = "\n".join(block({key: Line(value, comment)}))
    assert repr(parse(text, "the file")) == repr({key: value})
