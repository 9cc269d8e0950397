"""What a step's program receives, and the sweep files that are refused."""

import json

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from trialtree import InputError
from trialtree.store.store import Store
from trialtree.sweep_file import templates

ECHO = """
seen = {"words": words[:-1], "cwd": os.getcwd(), "env": dict(os.environ), "out": os.listdir(out)}
seen["files"] = [json.load(open(word)) for word in words if word.endswith(".json")]
(out / "seen.json").write_text(json.dumps(seen))
score(x=1)
"""


def seen(scripts, sweep, *settings):
    outcome = scripts.write(sweep, t=ECHO).sweep(*settings)
    assert outcome.metrics
    blob = Store(scripts.home / "store").blob(outcome.record.artifacts["command/seen.json"])
    return json.loads(blob.read())


def test_a_value_stays_one_argument_whatever_it_holds(scripts, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("SLURM_NTASKS", "4")
    text = "a b; $(touch x) `y` \"q\" 'r' {out} *\n--z"
    sweep = {
        "command": {
            "run": "python t.py {text} --p={text} '{{a b}}' {empty} {seed} {out}",
            "env": {"PROMPT": "<{text}>", "N": 3},
        },
        "config": {"text": text, "empty": ""},
        "seeds": [7],
    }
    got = seen(scripts, json.dumps(sweep))
    assert got["words"] == [text, f"--p={text}", "{a b}", "", "7"]
    assert (got["env"]["PROMPT"], got["env"]["N"]) == (f"<{text}>", "3")
    assert (got["cwd"], got["out"]) == ("/trialtree-steps/-project", [])
    assert not {"RANK", "SLURM_NTASKS"} & got["env"].keys()


CONFIG = "config: {lr: 1e-4, opt: {name: adam, betas: [0.9, 0.99]}, fp16: true, cap: null, n: 2}"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{n} {args}", "2|--lr=0.0001|--opt.name=adam|--opt.betas=[0.9, 0.99]|--fp16=True"),
        ("{args:hydra}", "lr=0.0001|opt.name=adam|opt.betas=[0.9,0.99]|fp16=true|cap=null|n=2"),
        (
            "{fp16:flag} {opt.betas:list} {args}",
            "--fp16|0.9|0.99|--lr=0.0001|--opt.name=adam|--n=2",
        ),
    ],
)
def test_args_are_the_settings_that_no_step_names(scripts, template, words):
    got = seen(scripts, f"command: python t.py {template} {{out}}\n{CONFIG}")
    assert got["words"] == words.split("|")


def test_args_as_a_json_file(scripts):
    got = seen(scripts, f"command: python t.py {{n}} {{args:json}} {{out}}\n{CONFIG}")
    optimiser = {"name": "adam", "betas": [0.9, 0.99]}
    assert got["files"] == [{"lr": 1e-4, "opt": optimiser, "fp16": True, "cap": None}]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e20, 1e20) | st.text()


@given(st.recursive(SCALARS | st.text("\\'\" ,=[]1e.-_"), st.lists, max_leaves=4))
def test_hydra_reads_back_every_value(value):
    (word,) = templates.arguments(["{args:hydra}"], {}, {"key": value})
    assert repr(OverridesParser.create().parse_override(word).value()) == repr(value)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("command: python t.py\nconfig: {lr: 1}", "the setting lr reaches no step"),
        ("command: python t.py {rl}\nconfig: {lr: 1}", r"\{rl\} has no value"),
        ("command: python t.py\nseeds: [1, 2]", r"no step names \{seed\}"),
        ("command: python t.py > log", "needs a shell"),
        ("command: A=1 python t.py", "under the step's `env`"),
        ("command: python u.py", "there is no u.py"),
        ("command: t.py", "Name its interpreter"),
        ("command: python t.py {args:yaml}", r"Write \{args\} or \{args:hydra\}"),
        ("command: python t.py '", "No closing quotation"),
        ("command: {run: python t.py, metrics: 'f1=(.*)'}", "names no metric"),
        ("command: torchrun t.py\nresources: {workers: 2}", "its own launcher"),
        ("command: python t.py\ntrainable: t:run", "Keep one"),
        ("steps: {a: 'python t.py {b}', b: 'python t.py {out}'}", "not an earlier step"),
        ("steps: {a: 'python t.py', b: 'python t.py {a}'}", "would be empty"),
        ("command: python t.py {args}\nconfig: {a.b: 1, a: {b: 2}}", "both as a dotted key"),
        ("steps: {out: python t.py}", "another name"),
    ],
)
def test_a_mistake_is_refused_before_any_work(scripts, sweep, message):
    with pytest.raises(InputError, match=message):
        scripts.write(sweep, t="").planned()


@pytest.mark.parametrize(
    ("sweep", "settings", "words"),
    [
        ("config: {opt.lr: 1}\nvariants: {v: {opt: {lr: 2}}}", [], "opt.lr=2"),
        ("config: {opt: {lr: 1, b: 3}}\nvariants: {v: {opt.lr: 2}}", [], "opt.lr=2 opt.b=3"),
        ("config: {opt.lr: 1}", ["config.opt.lr=2"], "opt.lr=2"),
        ("config: {opt.lr: 1, n: 1}\nvariants: {v: {opt: null}}", [], "n=1 opt=null"),
        ("config: {opt: {lr: 1}}\ngrid: {opt: [{b: 2}]}", [], "opt.b=2"),
        ("config: {opt: sgd}\ngrid: {opt.lr: [1e-1]}", [], "opt=sgd opt.lr=0.1"),
        ("config: {opt.lr: 1}\ngrid: {opt: [adam]}", [], "opt.lr=1 opt=adam"),
    ],
)
def test_a_dotted_key_is_the_same_as_a_nested_one(scripts, sweep, settings, words):
    got = seen(scripts, f"command: python t.py {{args:hydra}} {{out}}\n{sweep}", *settings)
    assert got["words"] == words.split()


def test_naming_a_group_does_not_hide_the_settings_below_it(scripts):
    sweep = "command: python t.py opt={opt} {args:hydra} {out}\nconfig: {opt: sgd, opt.lr: 1}"
    assert seen(scripts, sweep)["words"] == ["opt=sgd", "opt.lr=1"]


def test_a_note_names_the_words_that_only_a_shell_would_expand(scripts):
    words = "--data=~/corpus $HOME/a data/*.txt '.*proj' ~key 2*3 -c 'echo $HOME'"
    scripts.write(f"command: python t.py {words} {{args}}\nconfig: {{vocab: ~/v}}", t="")
    (note,) = scripts.planned().notes
    assert "get --data=~/corpus, $HOME/a, data/*.txt, ~/v as written" in note
