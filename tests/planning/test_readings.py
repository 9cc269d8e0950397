"""A sweep file means what was typed, or is refused."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import plan_of
from trialtree import InputError
from trialtree.api import _settings
from trialtree.core.yaml_writer import dump
from trialtree.search.space import Space
from trialtree.sweep_file import strict_yaml, unquoted

SEARCH = "search: {metric: valid/score, "


@pytest.fixture
def planned(tmp_path):
    def plan(text, *changes, **options):
        path = tmp_path / "s.yaml"
        path.write_text(f"trainable: tests.planning.anything:run\n{text}\n")
        return plan_of(path, tmp_path, *changes, **options)

    return plan


def places(key, typed):
    """Return the arguments of `planned` that put a value in each place, and the place's name."""
    files = [
        f"config:\n  {key}: {typed}",
        f"variants:\n  a: {{{key}: {typed}\n  }}",
        f"grid:\n  {key}: [{typed}\n  ]",
        f"profiles:\n  demo: {{config: {{{key}: {typed}\n  }}}}",
    ]
    option = ("", f"config.{key}={typed}"), f"--set config.{key}"
    return [*(((text,), "s.yaml, line 3") for text in files), option]


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("lr", "1e-4", 0.0001),
        ("n", "1e3", 1000),
        ("any", "{a: 1e-8, b: [-.5, .5e3]}", {"a": 1e-8, "b": [-0.5, 500.0]}),
        ("any", "['1e-8', !!str 010, 12e4567]", ["1e-8", "010", "12e4567"]),
        ("either", "1e-5", 1e-5),
        ("texts", "[1e5, no, 010, 1.10, 2024-13-45]", ["1e5", "no", "010", "1.10", "2024-13-45"]),
        ("flag", "no", False),
        ("save", "no", "no"),
        ("n", "08", 8),
        ("either", "1:4", "1:4"),
        ("any", "2024-01-05", "2024-01-05"),
        ("any", "[1_000, 0x10, 0o10, =, _, Why?]", [1000, 16, 8, "=", "_", "Why?"]),
        ("any", "[128,256,512]", [128, 256, 512]),
        ("text", "Two words  # A comment.", "Two words"),
        ("text", r'"é\\boxed"', "é\\boxed"),
    ],
)
def test_a_value_is_read_alike_wherever_it_is_typed(planned, key, typed, meant):
    for arguments, _ in places(key, typed):
        assert repr(planned(*arguments).trials[0].config[key]) == repr(meant)


@pytest.mark.parametrize(
    ("key", "typed", "cause"),
    [
        ("any", "no", "Write false, or 'no' in quotes"),
        ("any", "007", "Write 7, or '007' in quotes"),
        ("n", "010", "Write 10"),
        ("any", "[1,500, 2,500]", "1,500 would be two numbers"),
        ("any", "{a: Hello, world}", "'world' would be a key without a value"),
        ("any", "{a:1}", "'a:1' would be a key"),
        ("any", "{a:[1]}", "Put a space after"),
        ("text", "Answer 😀 after ### marker", "'### marker' would be a comment"),
        ("text", r'"\boxed"', "a backslash"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_line(planned, key, typed, cause):
    for arguments, place in places(key, typed):
        with pytest.raises(InputError, match=f"{place}.*{cause}"):
            planned(*arguments)


def test_each_use_of_an_alias_is_read_by_its_own_setting(planned):
    plan = planned("config: {flag: &a no, text: *a, <<: [{n: 2}, {n: 3, text: b}]}")
    assert [plan.trials[0].config[key] for key in ("flag", "text", "n")] == [False, "no", 2]


def test_the_files_own_keys_are_read_by_their_types(planned):
    plan = planned("description: no\nseeds: [08]")
    assert (plan.sweep.spec.description, plan.sweep.spec.seeds) == ("no", (8,))


def test_infinity_is_stored_as_itself(planned):
    stored = planned("config: {any: .inf}").sweep.spec.model_dump(mode="json")
    assert stored["config"] == {"any": float("inf")}


def test_two_spellings_of_a_number_are_one_value(planned):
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
    "line 2: grid.lr lists a value twice": "grid: {lr: [1e-4, 0.0001]}",
    "line 2: 010 could mean": "seeds: [010]",
    "line 3: '#fff' would be a comment": "config:\n  any: #fff",
    "line 2: .c must come after": "config: &c {any: *c}",
    "line 2: .*nesting": "config: " + "[" * 2000,
    "line 5.: nesting passes": aliases("x", 60, 1),
    "50,000 values": aliases("x", 12, 9),
    "5,000,000 characters": aliases("x" * 10_000, 3, 9),
    "1,000,000 bytes": "#" * 1_000_000,
    "more than 50 parts": "grid: {" + "a." * 100 + "a: [1]}",
    "1,073,741,824 trials": dump({"grid": {f"any.a{i}": [0, 1] for i in range(30)}}),
    "the search has 1,000,000,000 trials": SEARCH + "space: {n: {low: 1, high: 1e9}}}",
    "the confirmation has": SEARCH + "confirm_seeds: 1e9, space: {n: [1]}}",
    "1,000,000 steps": SEARCH + "trials: 2, space: {lr: {low: 0, high: 1e12, step: 1}}}",
    "too wide": SEARCH + "trials: 2, space: {n: {low: 0, high: 1e30}}}",
    "!!binary is not supported": "grid: {any: [!!binary aGk=]}",
    "not a valid !!int": "config: {n: !!int many}",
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
        list(_settings({"config.any": value}))


TRICKY = st.sampled_from(["1e-4", "no", "010", "08", "0o7", "1:4", "-.5", "a #b", "2024-01-05"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | TRICKY,
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | TRICKY, inner),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None)
@given(DATA, st.booleans())
def test_written_yaml_reads_back_the_same_and_is_never_in_doubt(data, inline):
    read = strict_yaml.read(dump(data, inline=inline), "s")
    assert not list(unquoted.find(read)) and repr(read) == repr(data)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"ab1:,[]{}#&*!-?|'\"\n ", ": ", "\n  ", "<<"]), max_size=10))
def test_any_text_is_read_as_json_data_or_refused(pieces):
    try:
        data = strict_yaml.parse("k: " + "".join(pieces), "s")
    except InputError as error:
        assert str(error).startswith("s")
    else:
        assert yaml.safe_load(dump(data)) == json.loads(json.dumps(data))
