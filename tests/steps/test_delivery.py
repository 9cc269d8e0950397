"""A setting reaches its script as it was meant, or the sweep is refused."""

import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialtree import InputError
from trialtree.planning.first_commands import first_commands
from trialtree.planning.misspelling import meant_by
from trialtree.sweep_file import templates

FILES = {
    "t.py": """
import argparse
p = argparse.ArgumentParser()
p.add_argument("--dropout", type=float, default=0.1)
p.add_argument("--clip", type=float, default=1.0)
p.add_argument("--cap", type=int)
p.add_argument("--max_len", type=int, default=128)
p.add_argument("--batch-size", "-b", type=int)
p.add_argument("--version", default="1.0")
p.add_argument("--crf", action="store_true")
p.add_argument("--shuffle", action="store_false")
p.add_argument("--pretrained", action="store_true", default=True)
p.add_argument("--augment", type=bool, default=True)
p.add_argument("--tasks", nargs="+")
args, _ = p.parse_known_args()
""",
    "any.py": "import some_library\nsome_library.main()",
    "h.py": "import hydra\n@hydra.main('conf', 'config')\ndef main(config): ...",
    "conf/config.yaml": "defaults: [{model: a}]\nmax_len: 4",
    "conf/model/a.yaml": "beam: 1",
    "w.py": "import wandb\nwandb.init().config.lr",
    "deaf.py": "import torch\nLR = 0.1",
    "deaf.sh": "python t.py",
    "run.sh": 'python t.py "$@"',
    "b.yaml": "optim: {lr: 0.1}\ndropout: 0.1\nsave: epoch\nmax_len: 4",
}


@pytest.fixture
def commands(scripts):
    for name, text in FILES.items():
        scripts.put(name, text)
    return lambda sweep: list(first_commands(scripts.write(sweep).planned()).values())


def one(command, config, rest=""):
    return f"command: {command}\nconfig: {{{config}}}\n{rest}"


def two(first, second, config="max_len: 8"):
    return f"steps:\n  a: {first}\n  b: {second}\nconfig: {{{config}}}"


T, ANY, FILE = "python t.py {args}", "python any.py {args}", "python any.py {config:b.yaml}"
NAMING = "python any.py -n {max_len}"


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        (two(T, NAMING), r"step a: .* add --max_len=\{max_len\} .* `without: \[max_len\]`"),
        (two(ANY, NAMING), "step a: it would not get max_len"),
        (two(FILE, NAMING), "step a: .* under its `config`"),
        (two("python h.py {args:hydra}", NAMING), r"add max_len=\{max_len\}"),
        (two(NAMING, T), "step b: it would not get max_len"),
        (one(T, "droput: 0"), "misspelling of dropout"),
        (one(ANY, "warmup: 1", "variants: {v: {wramup: 0}}"), "misspelling of warmup"),
        (one(ANY, "warmup: 1", "grid: {warm_up: [0]}"), "misspelling of warmup"),
        (one(FILE, "", "search: {metric: val_loss, space: {optm.lr: [1]}}"), "of optim.lr"),
        (one(FILE, "optim.LR: 1"), "misspelling of optim.lr"),
        (one(FILE, "lr: 1"), "has no key lr, but has optim.lr"),
        (one(FILE, "save.every: 1"), "can't set save.every"),
        (one("python any.py {config:c.yaml}", ""), "can't read .*c.yaml"),
        (one(FILE, "dir: '{out}/a'"), "under the step's own `config`"),
        (one(ANY, "dir: {out}"), "dir: placeholders are not filled"),
        (one(T, "rate: 1"), "no option --rate, and would ignore it"),
        (one(T, "batch_size: 1"), r"Add --batch-size=\{batch_size\}"),
        (one(T, "clip: null"), "default of 1.0 would apply"),
        (one(ANY, "clip: 1", "variants: {v: {clip: null}}"), "default would apply"),
        (one(T, "crf: true"), r"Add \{crf:flag\}"),
        (one(T, "tasks: [a, b]"), r"Add --tasks \{tasks:list\}"),
        (one(T, "augment: false"), r"Add \{augment\?--augment=True:--augment=\}"),
        (one("python t.py --augment {a}", "a: false"), "the opposite"),
        (one("python t.py {shuffle:flag}", "shuffle: false"), r"Write \{shuffle\?:--shuffle\}"),
        (one("python t.py {pretrained:flag}", "pretrained: false"), "no command can change it"),
        (one(T + " -b 4", "batch-size: 8"), "would override the setting"),
        (one(FILE + " --dropout=0", "dropout: 0.5"), "would override the setting"),
        (one("python deaf.py {args}", "lr: 1"), "never reads its arguments"),
        (one("python deaf.py {config:b.yaml}", "dropout: 1"), "never reads its arguments"),
        (one("bash deaf.sh {args}", "lr: 1"), r'"\$@"'),
        (one(T, "version: CHANGE_ME"), "version is still CHANGE_ME"),
        (one("python t.py --version=CHANGE_ME", ""), "replace CHANGE_ME"),
    ],
)
def test_a_setting_that_would_miss_its_script_is_refused(commands, sweep, cause):
    with pytest.raises(InputError, match=cause):
        commands(sweep)


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        (two(T + " --max_len {max_len}", NAMING), ["--max_len 8", "-n 8"]),
        (two(f"{{run: '{T}', without: max_len}}", NAMING), ["", "-n 8"]),
        (two(T, "python any.py {beam}", "beam: 2"), ["", "2"]),
        (two("python h.py {args:hydra}", "python any.py {beam}", "beam: 2"), ["", "2"]),
        (one("python w.py", "lr: 1"), [""]),
        (two(NAMING, ANY), ["-n 8", ""]),
        (two(T, ANY, "beam: 2"), ["--beam=2", "--beam=2"]),
        (two(f"{{run: '{T}', without: beam}}", ANY, "beam: 2"), ["", "--beam=2"]),
        (one(T, "cap: 1, drop: 0", "variants: {v: {cap: null}}"), ["--drop=0"]),
        (
            one(ANY, "top_k: 1, lora: 1", "grid: {top_p: [1], dora: [1]}"),
            ["--top_k=1 --lora=1 --top_p=1 --dora=1"],
        ),
        (one("python t.py -b 4 {args}", "batch-size: 8"), ["-b 4 --batch-size=8"]),
        (
            one("python t.py {a?--x:--y} {b?:--z} -t{c:list}", "a: no, b: true, c: [1, 2]"),
            ["--y -t1 -t2"],
        ),
        (one(T, "version: 1.10, dropout: 0.10"), ["--version=1.10 --dropout=0.1"]),
        (one(T, "", "grid: {version: [1e3, 1000.0]}"), ["--version=1e3"]),
        (
            one("python t.py --version {v} --clip {c}", "v: 007, c: -0.00001"),
            ["--version 007 --clip -0.00001"],
        ),
        (
            one("bash run.sh {args}", "a: 3.10, b: no, c: 1e-4, d: 2024_01"),
            ["--a=3.10 --b=no --c=0.0001 --d=2024_01"],
        ),
        ("command: [python, any.py, 1.10, no]", ["1.10 no"]),
        (
            one(FILE, "save: no, dropout: 0.10"),
            ['{config:b.yaml} # The file gets {"save": "no", "dropout": 0.1}'],
        ),
    ],
)
def test_what_is_clear_arrives_as_it_was_meant(commands, sweep, words):
    for command, expected in zip(commands(sweep), words, strict=True):
        assert " ".join(command.split()[2:]) == expected


@pytest.mark.parametrize(
    "sweep",
    [
        one("python any.py {args:json}", "version: 1.10"),
        one("python h.py {args:hydra}", "model.cased: no"),
        one(FILE, "tag: 007"),
        one("python any.py --all {inner}", "inner: {version: 3.10}"),
        one(T, "cap: 010"),
        "config: {}\ncommand: {run: 'python any.py {config:b.yaml}', config: {save: no}}",
    ],
)
def test_a_name_that_might_arrive_as_another_value_is_refused(commands, sweep):
    with pytest.raises(InputError, match=r"line 2: \S+ could mean more than one thing"):
        commands(sweep)


def test_the_plan_shows_the_first_trials_commands_in_full(scripts):
    sweep = """
    steps:
      train: {run: "python t.py {args} --seed {seed} --out {out}", env: {MODE: a b}}
      test: python t.py {train/*.ckpt} {out}
    config: {prompt: "it's", long: %s}
    seeds: [5, 6]
    """
    lines = scripts.write(sweep % ("x" * 300), t="").plan().splitlines()
    assert lines[-3:] == [
        "The first trial runs",
        f"""  train: MODE='a b' python t.py '--prompt=it'"'"'s' --long={"x" * 300}"""
        " --seed 5 --out {out}",
        "  test: python t.py {train/*.ckpt} {out}",
    ]


@given(st.text(string.ascii_lowercase, min_size=5), st.data())
def test_a_dropped_or_swapped_letter_is_a_misspelling(name, data):
    i = data.draw(st.integers(1, len(name) - 2))
    for typed in {name[:i] + name[i + 1 :], name[:i] + name[i + 1] + name[i] + name[i + 2 :]}:
        assert meant_by(f"max_{typed}", [f"max_{name}"]) == (
            (typed != name and f"max_{name}") or None
        )


@given(st.floats(max_value=-1e-300, allow_infinity=False))
def test_a_negative_number_never_looks_like_an_option(number):
    text = templates.as_text(number)
    assert float(text) == number and "e" not in text
