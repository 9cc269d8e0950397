"""`{config:FILE}` and `{step/PATTERN}`."""

import json
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from trialtree import InputError
from trialtree.sweep_file.config_file import ConfigFile

BASES = {
    "b.yaml": ("opt: {lr: 1.0, beta: 5}\nout_dir: runs\n", "yaml.safe_load"),
    "b.json": ('\ufeff{"opt": {"lr": 1.0, "beta": 5}, "out_dir": "runs"}', "json.loads"),
    "b.toml": ('out_dir = "runs"\r\n[opt]\r\nlr = 1.0\r\nbeta = 5\r\n', "tomllib.loads"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BASES)
def test_a_program_gets_everything_from_its_config_file_which_is_an_input(scripts, name):
    text, load = BASES[name]
    sweep = f"""
    command:
      run: python t.py {{config:{name}}}
      config: {{out_dir: {{out}}, run.seed: '{{seed}}'}}
    config: {{opt.lr: 1e-5}}
    seeds: [7]
    """
    script = f"""
    import {load.partition(".")[0]}
    c = {load}(open(words[0]).read())
    out = Path(c["out_dir"])
    score(lr=c["opt"]["lr"] * 1, beta=c["opt"]["beta"], seed_seen=c["run"]["seed"] + 0)
    """
    scripts.write(sweep, t=script).put(name, text)
    assert scripts.sweep().metrics == {"lr": 1e-5, "beta": 5, "seed_seen": 7}
    assert not scripts.sweep().executed
    scripts.put(name, text.replace("5", "60"))
    assert scripts.sweep().metrics["beta"] == 60


def test_a_setting_can_choose_the_file(scripts):
    sweep = "command: python t.py --c={config:{size}.json} {out}\ngrid: {size: [s, l], b: [2]}"
    scripts.write(sweep, t="score(**json.load(open(words[0][4:])))")
    scripts.put("s.json", '{"a": 1}')
    scripts.put("l.json", '{"a": 9}')
    found = [record.metrics for record in scripts.sweep().records.values()]
    assert found == [{"a": 1, "b": 2}, {"a": 9, "b": 2}]


def merged(tmp_path, text, settings, name="b.yaml"):
    (tmp_path / name).write_text(text)
    return ConfigFile(tmp_path / name).merged(settings)


def test_yaml_is_changed_as_an_editor_would_change_it(tmp_path):
    text = """
    lr: &lr 0.1
    base: &base {drop: 0.1, inner: {a: 1, b: 2}, rate: *lr}
    encoder: *base
    decoder: {<<: *base}
    layers: [{size: 1}, {size: 2}]
    a.b: 1
    empty:
    """
    settings = {"lr": 0.5, "encoder.inner.a": 3, "decoder.inner.b": 4, "layers.1.size": 8}
    base = {"drop": 0.1, "inner": {"a": 1, "b": 2}, "rate": 0.5}
    assert yaml.safe_load(merged(tmp_path, text, settings | {"a.b": 2, "empty.x": None})) == {
        "lr": 0.5,
        "base": base,
        "encoder": base | {"inner": {"a": 3, "b": 2}},
        "decoder": base | {"inner": {"a": 1, "b": 4}},
        "layers": [{"size": 1}, {"size": 8}],
        "a.b": 2,
        "empty": {"x": None},
    }


def test_the_rest_of_a_yaml_file_keeps_its_spelling_and_tags(tmp_path):
    text = "lr: 1e-4\nsave: no\nv: 1.10\nsame: ${lr}\nnet: !new:torch.nn.Linear\n  bias: true\n"
    assert merged(tmp_path, text, {"net.bias": False}) == text.replace("true", "false")


LEAVES = st.booleans() | st.integers(-(2**60), 2**60) | st.floats(allow_nan=False)
TEXTS = st.text() | st.sampled_from(["no", "1e-3", "010", "null", "~", "<<", "2020-01-01"])


@pytest.mark.slow
@given(st.recursive(LEAVES | TEXTS.filter(lambda text: "${" not in text), st.lists, max_leaves=4))
def test_every_reader_gets_the_value_back(tmp_path_factory, value):
    folder = tmp_path_factory.getbasetemp()
    for name, text, load in [
        ("b.yaml", "", yaml.safe_load),
        ("b.yaml", "a: {b: 1}", lambda text: OmegaConf.to_container(OmegaConf.create(text))),
        ("b.json", "{}", json.loads),
        ("b.toml", "", tomllib.loads),
    ]:
        assert repr(load(merged(folder, text, {"a.b": value}, name))) == repr({"a": {"b": value}})


@pytest.mark.parametrize(
    ("name", "text", "settings", "cause"),
    [
        ("b.yaml", "opt: adam", {"opt.lr": 1}, "lr would lie below the value adam"),
        ("b.yaml", "a: [1]", {"a.1": 1}, "the list has no item 1"),
        ("b.yaml", "- a", {}, "must be a mapping"),
        ("b.yaml", "a: [", {}, "line 1"),
        ("b.json", "{a: 1}", {}, "line 1"),
        ("b.toml", "a = 1", {"a": None}, "a is null"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(tmp_path, name, text, settings, cause):
    with pytest.raises(InputError, match=cause):
        merged(tmp_path, text, settings, name)


@pytest.mark.slow
def test_a_pattern_gives_the_one_path_that_matches(scripts):
    sweep = """
    steps:
      train: python train.py {out}
      test: python test.py --model={train/%s} {out}
    """
    train = """
    (out / "v0").mkdir()
    (out / "v0/epoch=3 [a].ckpt").write_text("3")
    (out / "v0/last.ckpt").write_text("4")
    """
    test = "score(x=int(open(words[0][8:]).read()))"

    def outcome(pattern):
        return scripts.write(sweep % pattern, train=train, test=test).sweep()

    assert outcome("**/epoch*.ckpt").metrics == {"x": 3}
    assert outcome("v0/last.ckpt").metrics == {"x": 4}
    assert "matches 2 paths: v0/epoch=3 [a].ckpt, v0/last.ckpt" in outcome("*/*.ckpt").record.error
    missing = outcome("*.ckpt")
    assert "matches nothing. Step train left v0, " in missing.record.error
    assert "train" not in missing.executed
    with pytest.raises(InputError, match="within an earlier step's folder"):
        outcome("../*")
