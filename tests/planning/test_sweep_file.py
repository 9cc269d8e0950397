import pytest

from tests.harness import plan_of
from trialtree import InputError
from trialtree.core.trainable import Trainable
from trialtree.environment.machine import Machine, Resources
from trialtree.sweep_file import schema
from trialtree.sweep_file.nested import merge
from trialtree.sweep_file.schema import PROFILES

TEXT = """\
description: Café
trainable: a:b
config: {x: 1, deep: {y: 1, z: 1}}
variants:
  base:
  no: {x: 2}
  0.5: {x: 3}
seeds: [1, 2]
profiles:
  demo: {config: {deep: {y: 2}}, seeds: [3]}
  paper:
"""
CPU_RUNS = ("dmea_cause", "dmea_lora", "dmea_replication")


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
    ],
)
def test_the_profile_is_merged_and_settings_come_last(tmp_path, saved):
    (tmp_path / "s.yaml").write_bytes(saved)
    settings = ["config.deep.z=[5]", "seeds=[7]", "grid.deep.w=[1]"]
    spec = schema.load(str(tmp_path / "s.yaml"), "demo", settings).spec
    assert spec.description == "Café" and spec.seeds == (7,) and spec.grid == {"deep.w": [1]}
    assert spec.config == {"x": 1, "deep": {"y": 2, "z": [5]}}
    assert list(spec.variants) == ["base", "no", "0.5"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "expected keys"),
        (TEXT.encode("cp1252"), "not UTF-8"),
        (TEXT.encode() + b"seeds: [4]\n", "line 12.*'seeds' appears twice"),
        (TEXT.replace("  base", "\tbase").encode(), "line 5"),
        (TEXT.replace("trainable", "trainabel").encode(), "Did you mean 'trainable'"),
        (TEXT.replace("a:b", "a.py").encode(), "package.module:function"),
        (TEXT.replace("paper:", "papre:").encode(), "papre"),
        (TEXT.replace("demo:", "small:").encode(), "no profile 'demo'"),
        (TEXT.replace(": Café", ":\xa0Café").encode(), "Line 1 has a no-break space"),
        (TEXT.replace("x: 1", "x: why: not").encode(), "line 3.*needs quotes"),
        (TEXT.replace("Café", "DMEA: all").encode(), "line 1.*needs quotes"),
        (TEXT.replace("Café", "Is it #1?").encode(), "line 1.*'#1.' would be a comment"),
        (TEXT.replace("[3]", "[3, 3]").encode(), "listed twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, saved, cause):
    (tmp_path / "s.yaml").write_bytes(saved)
    with pytest.raises(InputError, match=f"s.yaml.*{cause}"):
        schema.load(str(tmp_path / "s.yaml"), "demo")


def test_a_setting_that_every_variant_overrides_is_refused():
    with pytest.raises(InputError, match=r"every variant of .* sets it"):
        schema.load("dmea_transfer", "demo", ["config.method=lamol"])
    spec = schema.load("dmea_ablations", "demo", ["config.replay=false"]).spec
    assert spec.config["replay"] is False


def test_a_blank_description_and_a_comment_are_fine(tmp_path):
    (tmp_path / "s.yaml").write_text("description:\ntrainable: a:b # 1st try\n")
    spec = schema.load(str(tmp_path / "s.yaml"), "demo").spec
    assert (spec.description, spec.trainable) == ("", "a:b")


@pytest.mark.parametrize(
    ("name", "profile"), [(n, p) for n in schema.shipped() for p in schema.profiles_of(n)]
)
def test_every_shipped_sweep_is_valid_in_every_profile(name, profile):
    spec = schema.load(name, profile).spec
    config_type = Trainable.load(spec.trainable).config_type
    profiles = {"small"} if name in CPU_RUNS else set(PROFILES)
    assert set(spec.profiles) == profiles and spec.description
    for changes in spec.variants.values():
        config_type.model_validate(merge(spec.config, changes or {}))


@pytest.mark.slow
def test_a_trial_keeps_its_identity_when_other_trials_are_added_or_removed(tmp_path):
    whole = {t.name: (t.id, t.version) for t in plan_of("dmea_ablations", tmp_path).trials}
    part = plan_of("dmea_ablations", tmp_path, "seeds=[2, 9]", only=["variant=no_replay,dmea"])
    assert len(whole) == len(set(whole.values())) == 20 and len(part.trials) == 8
    assert all(whole[t.name] == (t.id, t.version) for t in part.trials if t.axes["seed"] == 2)


@pytest.mark.parametrize(
    ("gpus", "resources", "capacity"),
    [
        (0, {}, 16),
        (0, {"cpus": 3, "workers": 2}, 2),
        (2, {}, 2),
        (2, {"gpus": 0}, 16),
        (2, {"gpus": 0.25}, 8),
        (2, {"gpus": 0.4}, 4),
        (3, {"workers": 2}, 1),
    ],
)
def test_how_many_groups_fit(gpus, resources, capacity):
    assert Machine(16, ("T4",) * gpus).group_spec(Resources(**resources)).capacity == capacity
