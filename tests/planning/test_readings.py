"""A sweep file means what was typed, or says that it may not."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import plan_of
from trialtree import InputError
from trialtree.api import _set_arguments
from trialtree.core.yaml_writer import dump
from trialtree.search.space import Space
from trialtree.sweep_file import scalars, strict_yaml

SEARCH = "search: {metric: valid/score, "


@pytest.fixture
def planned(tmp_path):
    def plan(text, *changes, **options):
        path = tmp_path / "s.yaml"
        path.write_text(f"trainable: tests.planning.anything:run\n{text}\n")
        return plan_of(path, tmp_path, *changes, **options)

    return plan


@pytest.mark.parametrize(
    ("key", "typed", "meant", "noted"),
    [
        ("lr", "1e-4", 0.0001, False),
        ("n", "1e3", 1000, False),
        ("any", "{a: 1e-8, b: [-.5, .5e3]}", {"a": 1e-8, "b": [-0.5, 500.0]}, False),
        ("any", "['1e-8', !!str 010, 12e4567]", ["1e-8", "010", "12e4567"], False),
        ("either", "1e-5", 1e-5, False),
        (
            "texts",
            "[1e5, no, 010, 1:4, 2024-13-45]",
            ["1e5", "no", "010", "1:4", "2024-13-45"],
            False,
        ),
        ("flag", "no", False, False),
        ("save", "no", "no", False),
        ("any", "no", False, True),
        ("n", "010", 10, True),
        ("n", "08", 8, False),
        ("any", "007", 7, True),
        ("either", "1:4", "1:4", False),
        ("n", "1:30", 90, True),
        ("any", "2024-01-05", "2024-01-05", False),
        ("any", "[1_000, 0x10, 0o10, =, _]", [1000, 16, 8, "=", "_"], False),
        ("any", "[128,256,512]", [128, 256, 512], False),
        ("any", "[1,500, 2,500]", [1, 500, 2, 500], True),
        ("any", "{a:[1], b:}", {"a": [1], "b": None}, False),
        ("any", "{a: Hello, world}", {"a": "Hello", "world": None}, True),
        ("any", "{a:1}", {"a:1": None}, True),
        ("text", "Answer after ### marker", "Answer after", True),
        ("text", "Two words  # A comment.", "Two words", False),
        ("text", r'"\boxed"', "\boxed", True),
    ],
)
def test_a_value_is_read_alike_wherever_it_is_typed(planned, key, typed, meant, noted):
    plans = {
        "s.yaml, line 3": [
            planned(f"config:\n  {key}: {typed}"),
            planned(f"variants:\n  a: {{{key}: {typed}\n  }}"),
            planned(f"grid:\n  {key}: [{typed}\n  ]"),
            planned(f"profiles:\n  demo: {{config: {{{key}: {typed}\n  }}}}"),
        ],
        f"--set config.{key}": [planned("", f"config.{key}={typed}")],
    }
    for place, found in plans.items():
        for plan in found:
            assert repr(plan.trials[0].config[key]) == repr(meant)
            assert [place in note for note in plan.notes] == [True] * noted


def test_each_use_of_an_alias_is_read_by_its_own_setting(planned):
    plan = planned("config: {flag: &a no, text: *a, <<: [{n: 2}, {n: 3, text: b}]}")
    assert [plan.trials[0].config[key] for key in ("flag", "text", "n")] == [False, "no", 2]


def test_the_files_own_keys_are_read_by_their_types(planned):
    plan = planned("description: no\nseeds: [010]\nconfig:\n  any: #fff")
    assert (plan.sweep.spec.description, plan.sweep.spec.seeds) == ("no", (10,))
    assert "line 5: '#fff'" in plan.notes[0] and "line 3: 010 was read as 10" in plan.notes[1]


def test_infinity_is_stored_as_itself(planned):
    stored = planned("config: {any: .inf}").sweep.spec.model_dump(mode="json")
    assert stored["config"] == {"any": float("inf")}


def test_two_spellings_of_a_number_are_one_value(planned):
    assert "lists a value twice" in planned("grid: {lr: [1e-4, 0.0001]}").notes[0]
    for axis in ("lr", "any"):
        for spelling in ("1e-4", "0.0001"):
            plan = planned(f"grid: {{{axis}: [1e-4, 1e-3]}}", only=[f"{axis}={spelling}"])
            assert [trial.config[axis] for trial in plan.trials] == [0.0001]


@pytest.mark.parametrize(
    ("key", "values", "ends"),
    [
        ("any", "{low: 0.0, high: 1.0}", (0.0, 1.0)),
        ("any", "{low: 0, high: 1, step: 0.5}", (0.0, 1.0)),
        ("any", "{low: 1e0, high: 1e2}", (1.0, 100.0)),
        ("any", "{low: 1, high: 8}", (1, 8)),
        ("any", "[1e-4, 1e-3]", (0.0001, 0.001)),
        ("n", "{low: 1.0, high: 1e2}", (1, 100)),
        ("lr", "{low: 0, high: 1}", (0.0, 1.0)),
    ],
)
def test_a_range_keeps_its_type_also_when_stored(planned, key, values, ends):
    plan = planned(f"{SEARCH}trials: 2, space: {{{key}: {values}}}}}")
    stored = plan.sweep.spec.model_dump(mode="json", exclude_unset=True, exclude={"trainable"})
    for own in (plan, planned(dump(stored))):
        assert repr(Space(own, own.sweep.spec.search.space).dimensions[key].ends) == repr(ends)


def aliases(first, levels, width):
    lines = [f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * width}]" for i in range(levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


REFUSED = {
    "line 2: 1,000 would be two numbers": "grid: {n: [1,000, 2,500]}",
    "line 2: .c must come after": "config: &c {any: *c}",
    "line 2: nesting passes": "config: " + "[" * 2000,
    "line 5.: nesting passes": aliases("x", 60, 1),
    "50,000 values": aliases("x", 12, 9),
    "5,000,000 characters": aliases("x" * 10_000, 3, 9),
    "1,000,000 bytes": "#" * 1_000_000,
    "over 1,000 digits": "seeds: [" + "9" * 5000 + "]",
    "more than 50 parts": "grid: {" + "a." * 100 + "a: [1]}",
    "1,073,741,824 trials": dump({"grid": {f"any.a{i}": [0, 1] for i in range(30)}}),
    "the search has 1,000,000,000 trials": SEARCH + "space: {n: {low: 1, high: 1e9}}}",
    "the confirmation has": SEARCH + "confirm_seeds: 1e9, space: {n: [1]}}",
    "1,000,000 steps": SEARCH + "trials: 2, space: {lr: {low: 0, high: 1e12, step: 1}}}",
    "too wide": SEARCH + "trials: 2, space: {n: {low: 0, high: 1e30}}}",
    "!!binary is not supported": "grid: {any: [!!binary aGk=]}",
    "not a valid !!int": "config: {n: !!int many}",
    "not valid Unicode": r'description: "\ud800"',
    "not valid YAML": r'description: "\UFFFFFFFF"',
    "a key can't be": "config: {text: {{question}}}",
    "needs a mapping": "config: {<<: 1}",
    "second document": "---\nseeds: [1]",
    "does not exist": "folder: ~nobody-at-all",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_without_a_safe_reading_or_past_a_limit_is_refused(planned, cause):
    with pytest.raises(InputError, match=f"s.yaml.*{cause}"):
        plan = planned(REFUSED[cause])
        Space(plan, plan.sweep.spec.search.space)


def test_an_option_without_its_section_is_blamed_rather_than_the_file(planned):
    with pytest.raises(InputError, match=r"^--set lr: .* --set config\.lr="):
        planned("", "lr=0.1")


def test_a_python_setting_that_holds_itself_is_refused():
    value = []
    value.append(value)
    with pytest.raises(InputError, match=r"config\.any"):
        list(_set_arguments({"config.any": value}))


TRICKY = st.sampled_from(["1e-4", "no", "010", "08", "0o7", "1:4", "-.5", "a #b", "2024-01-05"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | TRICKY,
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | TRICKY, inner),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(DATA, st.booleans())
def test_written_yaml_reads_back_the_same_and_is_never_ambiguous(data, inline):
    read = strict_yaml.read(dump(data, inline=inline), "s").data
    assert not list(scalars.find(read)) and repr(read) == repr(data)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"ab1:,[]{}#&*!-?|'\"\n ", ": ", "\n  ", "<<"]), max_size=10))
def test_any_text_is_read_as_json_data_or_refused(pieces):
    try:
        data = strict_yaml.parse("k: " + "".join(pieces), "s")
    except InputError as error:
        assert str(error).startswith("s")
    else:
        assert yaml.safe_load(dump(data)) == json.loads(json.dumps(data))
