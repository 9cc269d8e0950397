import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trialtree import Blob, Config
from trialtree.core import codec

plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc"), inner),
    max_leaves=12,
)


class Settings(Config):
    rate: float = 0.1


@dataclass(frozen=True)
class Result:
    names: frozenset[str]
    pair: tuple[int, str]
    settings: Settings
    weights: dict[str, Blob[Any]]


@given(plain)
def test_plain_values_survive_a_round_trip(value):
    back = codec.decode(json.loads(json.dumps(codec.encode(value))), Any, None)
    assert repr(back) == repr(value)


def test_typed_values_are_rebuilt_from_their_annotation():
    value = Result(frozenset("ba"), (1, "x"), Settings(rate=2), {"w": Blob({"a": torch.ones(2)})})
    blobs = {}
    data = json.loads(json.dumps(codec.encode(value, blobs)))
    assert data["names"] == ["a", "b"]
    assert codec.decode(data, Result, blobs.__getitem__) == value


def test_values_that_a_stage_could_distinguish_have_different_hashes():
    values = [1, 1.0, True, "1", [1], {"a": 1, "b": 2}, {"b": 2, "a": 1}, Blob(1), Blob("1")]
    assert len({codec.digest(codec.encode(value)) for value in values}) == len(values)
    assert codec.encode([np.int64(1), np.float32(0.5)]) == [1, 0.5]


@pytest.mark.parametrize(
    ("value", "cause"),
    [(torch.ones(1), "Tensor"), ({1: 2}, "keys"), ({"$blob": "x"}, "keys"), (print, "builtin")],
)
def test_values_without_a_stable_json_form_are_refused(value, cause):
    with pytest.raises(TypeError, match=cause):
        codec.encode(value)


def test_a_blob_is_named_by_its_contents_alone():
    a, b = torch.arange(6.0).view(2, 3), torch.zeros(2)
    blob = Blob({"a": a, "b": b, "tied": a})
    assert blob == Blob({"tied": a.clone(), "b": b, "a": a.T.contiguous().T})
    a += 1
    assert blob != Blob({"a": a, "b": b, "tied": a})
    assert list(blob.load()) == ["a", "b", "tied"] and blob.load()["a"][0, 0] == 0
