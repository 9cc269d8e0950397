import collections
import datetime as dt
import enum
import hashlib
import importlib
import json
import math
import random
import sys
from argparse import Namespace
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, PrivateAttr, RootModel, field_validator

from trainables.common.explicit import explicit
from trialtree import Blob, Config, Function, InputError
from trialtree.estimates import placeholders
from trialtree.values import codec, untagged
from trialtree.values.blob import as_artifact

T = TypeVar("T")
names = st.sampled_from(["a", "é", "$blob", "$function", "$class", "$value"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | names
keys = st.recursive(scalars | st.binary(), lambda inner: st.tuples(inner, inner), max_leaves=3)
plain = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(names, v), max_leaves=8)
nested = st.recursive(
    keys, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(keys, v), max_leaves=8
)


class Settings(Config):
    rate: float = 0.1


class Percent(Settings, extra="allow"):
    share: float = Field(0, alias="in")
    _note: Any = PrivateAttr(None)

    @field_validator("share")
    @classmethod
    def _fraction(cls, value):
        return value / 100


class Box(BaseModel, Generic[T]):
    item: T


class Names(RootModel[list[str]]):
    pass


@dataclass(frozen=True)
class Result:
    names: frozenset[str]
    pair: tuple[int, str]
    settings: Settings
    weights: dict[str, Blob[Any]]


@dataclass
class Doubled:
    size: int
    half: int = field(init=False)

    def __post_init__(self):
        self.half, self.size, self.hidden = self.size, 2 * self.size, (self.size,)


@dataclass(frozen=True, slots=True)
class Slotted:
    size: Any


class Point(NamedTuple):
    x: Any
    y: Any


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Split(enum.StrEnum):
    TEST = "test"


class Word(str):
    def __new__(cls, text):
        return super().__new__(cls, text + "!")


class Count(int):
    pass


def sent(value, annotation=Any):
    blobs = {}
    data = json.loads(json.dumps(codec.encode(value, blobs)))
    return codec.decode(data, annotation, lambda name: Blob.stored(name, blobs[name].read))


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None)
@given(nested)
def test_nested_values_arrive_as_they_were_sent(value):
    assert repr(sent(value)) == repr(sent(Blob(value)).load()) == repr(value)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(plain.filter(lambda value: not isinstance(value, str)))
def test_a_blob_of_plain_json_is_named_by_that_json(value):
    data = json.dumps(value, ensure_ascii=False).encode()
    assert Blob(value).name == f"{hashlib.sha256(data).hexdigest()}.json"


VALUES = [
    *(1, 1.0, True, "1", b"1", bytearray(b"1"), Count(1), Word("1"), 1j, Decimal("1.0")),
    *([1], (1,), {1}, frozenset({1}), range(1), Point(1, 2), (1, 2), Fraction(1, 3), math.nan),
    *({"a": 1, "b": 2}, {"b": 2, "a": 1}, {1: 1}, {"1": 1}, {"$blob": "x"}, {Split.TEST: 1}),
    *(collections.OrderedDict(a=1), collections.Counter("a"), collections.deque([1], 2)),
    *(collections.defaultdict(list, a=[1]), collections.UserDict(a=1), MappingProxyType({1: 1})),
    *(Namespace(a=1), SimpleNamespace(a=1), Path("a/b"), Split.TEST, Access(3), Access.READ),
    *(
        dt.date(2020, 1, 2),
        dt.time(1, fold=1),
        dt.timedelta(1),
        dt.datetime(1, 2, 3, tzinfo=dt.UTC),
    ),
    *(np.float32(0.1), np.float64(0.1), np.int8(1), np.True_, np.str_("a"), np.array(0.75)),
    *(np.datetime64("2020-01"), np.complex64(1j), torch.Size([1]), torch.bfloat16),
    *(torch.tensor(0.75), torch.tensor(True), torch.tensor(0.1, dtype=torch.bfloat16)),
    *(Doubled(1), Slotted((1,)), Settings(), Percent(), Box[int](item=1), Names(["a"])),
    Function("math:dist"),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_each_kind_of_value_keeps_its_type(value):
    for back in sent(value), Blob(value).load():
        assert type(back) is type(value) and repr(back) == repr(value)
        assert codec.digest(codec.encode(back)) == codec.digest(codec.encode(value))


def test_values_that_a_stage_could_distinguish_have_different_hashes():
    values = [*VALUES, Settings(rate=0.1), *map(Blob, VALUES)]
    assert len({codec.digest(codec.encode(value)) for value in values}) == len(values)


def test_objects_keep_their_whole_state_and_are_not_initialised_again():
    assert vars(sent(Doubled(1))) == {"size": 2, "half": 1, "hidden": (1,)}
    config = Percent(**{"in": 10, "more": (1,)})
    config._note = {1: 2}
    back = sent(config, Settings)
    assert (back.share, back.more, back._note) == (0.1, (1,), {1: 2})
    assert back == config and back.model_fields_set == {"share", "more"}


def test_a_config_stored_before_a_field_was_added_gets_its_default():
    stored = codec.encode(Settings(rate=0.5))
    del stored["rate"]
    back = codec.decode(stored, Any, None)
    assert back.rate == 0.1 and codec.encode(back) == codec.encode(Settings())


def test_a_default_that_is_spelt_out_can_be_given_the_same_key():
    assert codec.encode(explicit(Settings())) == codec.encode(Settings(rate=0.1))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (torch.ones(1).to_sparse(), "must be dense"),
        (np.zeros(1, "i4,i4"), "named fields"),
        (lambda: 1, "Function"),
        (random.Random(), "of type Random"),
        (collections.defaultdict(lambda: 1), "<lambda> can't be imported"),
        (collections.defaultdict(random.Random().random), "can't be imported"),
        (collections.namedtuple("Point", "a b")(1, 2), "Point can't be imported"),
    ],
)
def test_a_refusal_says_where_the_value_is(value, cause):
    with pytest.raises(TypeError, match=rf"value\['a'\]\[1\]\.size can't be stored: .*{cause}"):
        codec.encode({"a": [0, Slotted(value)]})


def test_local_classes_cycles_and_blobs_in_blobs_are_refused():
    @dataclass
    class Local:
        pass

    cycle = []
    cycle.append(cycle)
    for value, cause in (Local(), "top level"), (cycle, "itself"), ([Blob(1)], "another blob"):
        with pytest.raises(TypeError, match=cause):
            Blob(value)


def test_a_blob_holds_arrays_anywhere():
    array, tensor = np.arange(6, dtype="i2").reshape(2, 3).T, torch.eye(2, dtype=torch.bfloat16)
    back = Blob({0: {"array": array, "tensor": tensor[:, 0]}, "step": 1}).load()
    assert repr(back) == repr({0: {"array": array, "tensor": tensor[:, 0]}, "step": 1})
    assert back[0]["array"].flags.writeable


def test_references_include_those_in_a_stored_blob():
    value = sent([Function("math:dist"), Blob([Point(1, 2)]), Split.TEST, (Path("a"),)])
    references = set()
    codec.encode(value, references=references)
    assert references == {"math:dist", f"{__name__}:Point", f"{__name__}:Split"}


def test_strings_are_only_the_users():
    value = {"k": (Path("/p"), Slotted("s"), {1: "v"}, Blob((1,)), b"x", Split.TEST, Settings())}
    assert list(codec.strings(codec.encode(value))) == ["k", "/p", "s", "v"]


def test_classes_are_found_again_after_a_new_import_or_a_move(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "passing_shapes.py"
    path.write_text("import typing\nclass Point(typing.NamedTuple):\n x: int\n y: int\n")
    old = importlib.import_module(path.stem).Point(1, 2)
    del sys.modules[path.stem]
    assert type(sent(old)) is sys.modules[path.stem].Point is not type(old)
    data = codec.encode([old])
    del sys.modules[path.stem]
    path.unlink()
    importlib.invalidate_caches()
    assert type(codec.decode(data, list[Point], None)[0]) is Point
    with pytest.raises(InputError, match="needs passing_shapes:Point"):
        codec.decode(data, Any, None)


def test_untagged_records_are_rebuilt_from_their_annotation():
    value = Result(frozenset("ba"), (1, "x"), Settings(rate=2), {"w": Blob([1])})
    blobs = {Blob([1]).name: Blob([1])}
    data = {"names": ["a", "b"], "pair": [1, "x"], "settings": {"rate": 2}}
    data["weights"] = {"w": {"$blob": Blob([1]).name}}
    assert not codec.is_tagged(data) and codec.is_tagged(codec.encode(value))
    assert untagged.decode(data, Result, blobs.__getitem__) == value


def test_artifacts_are_plain_json():
    value = {1: (np.float32(0.5), Point(1, 2))}
    for artifact in value, Blob(value), sent(Blob(value)):
        assert as_artifact(artifact).read() == b'{"1": [0.5, [1, 2]]}'


def test_placeholders_are_instances_and_tags_are_no_decision():
    assert codec.decode(codec.encode(placeholders.of_type(Doubled)), Any, None).hidden == (1,)
    assert placeholders.only_blobs(codec.encode(Slotted((Blob((1,)), None))))
    assert not placeholders.only_blobs(codec.encode(Slotted(Split.TEST)))


def test_a_blob_is_named_by_its_contents_alone():
    a, b = torch.arange(6.0).view(2, 3), torch.zeros(2)
    blob = Blob({"a": a, "b": b, "tied": a})
    assert blob == Blob({"a": a.T.contiguous().T, "b": b, "tied": a.clone()})
    a += 1
    assert blob != Blob({"a": a, "b": b, "tied": a})
    assert list(blob.load()) == ["a", "b", "tied"] and blob.load()["a"][0, 0] == 0
