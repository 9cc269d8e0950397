import copy
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
from typing import Any

import datasets
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

from trialtree import Blob
from trialtree.commands.value_difference import difference
from trialtree.errors import DamageError
from trialtree.store.store import Store, blob_path
from trialtree.values import bulk, codec, scratch, weights


def both_ways(value):
    """Return the value as it arrives when it is sent directly, and when it is sent in a blob."""
    blobs = {}
    data = json.loads(json.dumps(codec.encode(value, blobs)))
    arrived = codec.decode(data, Any, blobs.__getitem__), Blob(value).load()
    for back in arrived:
        assert type(back) is type(value) and codec.encode(back) == data
        assert difference(value, back, 0, "result") is None
    return arrived


dtypes = arrays.scalar_dtypes() | arrays.unicode_string_dtypes()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=12)))
def test_arrays_arrive_exactly_whatever_their_layout(array):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "CHUNK_BYTES", 24)
        patch.setattr(bulk, "INLINE_BYTES", 8)
        for back in both_ways(array.T):
            assert (back.dtype, back.shape) == (array.dtype, array.T.shape)
            assert back.tobytes() == array.T.tobytes() and back.flags.writeable
        assert Blob(array.T) == Blob(array.T.copy())


def test_bytes_and_arrays_of_objects_arrive_exactly():
    ragged = np.array([[1], [2, 3], None], object)
    value = [b"a", b"b" * 5000, {b"c" * 2000}, ragged, np.array(["é"], "T")]
    assert all(repr(back) == repr(value) for back in both_ways(value))
    assert both_ways(value[1]) == (value[1], value[1])


def test_an_optimiser_continues_from_its_state_as_if_uninterrupted():
    def step(state=None):
        model = torch.nn.Linear(40, 40)
        optimiser = torch.optim.AdamW(model.parameters())
        if state:
            model.load_state_dict(state["model"])
            optimiser.load_state_dict(state["optimiser"])
        model(torch.ones(40)).square().sum().backward()
        optimiser.step()
        return {"model": model.state_dict(), "optimiser": optimiser.state_dict()}

    state = step()
    arrived = both_ways(state)
    expected = step(state)["model"]["weight"]
    assert all(torch.equal(step(back)["model"]["weight"], expected) for back in arrived)


def test_weights_are_a_safetensors_file_that_keeps_their_order(monkeypatch):
    monkeypatch.setattr(bulk, "CHUNK_BYTES", 16)
    kinds = [
        "float32",
        "bfloat16",
        "float16",
        "float64",
        "int64",
        "int8",
        "uint8",
        "bool",
        "float8_e4m3fn",
    ]
    base = torch.arange(24.0).view(2, 3, 4)
    tensors = {f'é"\n{k}': base.to(getattr(torch, k)).transpose(0, 2) for k in kinds}
    tensors |= {"scalar": torch.tensor(1.0), "empty": torch.ones(0, 2), "a": base, "tied": base}
    data = safetensors.torch.save({k: v.contiguous().clone() for k, v in tensors.items()})
    small, released = Blob(tensors), Blob.stored("old.safetensors", lambda: data)
    for limit in (weights.IN_MEMORY_BYTES, 0):
        monkeypatch.setattr(weights, "IN_MEMORY_BYTES", limit)
        blob = Blob(tensors)
        assert blob.name == small.name == f"{hashlib.sha256(blob.read()).hexdigest()}.safetensors"
        assert list(blob.load()) == list(tensors)
        for loaded in (blob.load(), safetensors.torch.load(blob.read()), released.load()):
            assert safetensors.torch.save(loaded) == data


def frames():
    times = pd.date_range("2020-03-28", periods=3, tz="Europe/London")
    columns = {
        "float": [0.1, np.nan, 3],
        "text": ["a", None, "é"],
        "objects": pd.Series(["a", "b", "c"], dtype=object),
        "mixed": [[1], pd.NA, times[0]],
        "nullable": pd.array([1, None, 3], "Int8"),
        "flag": pd.array([True, None, False]),
        "string": pd.array(["a", None, ""], "string[python]"),
        "arrow": pd.array([1, None, 3], "int64[pyarrow]"),
        "label": pd.Categorical(["b", None, "a"], ["b", "a", "c"], ordered=True),
        "bins": pd.cut([1, 2, 3], 2),
        "zoned": times,
        "naive": times.tz_localize(None),
        "months": pd.period_range("2020-01", periods=3, freq="M"),
        7: times - times[0],
    }
    frame = pd.DataFrame(columns)
    frame.attrs["source"] = "test"
    return [
        frame,
        frame.iloc[:0],
        frame[[]],
        frame[["float", "float"]].set_axis([1, 1, 0]),
        frame.set_axis(times),
        frame.groupby(["objects", "nullable"])[["float"]].agg(["mean", "max"]),
        pd.DataFrame(np.arange(3000).reshape(-1, 2)),
    ]


@pytest.mark.parametrize("frame", frames())
def test_data_frames_keep_their_labels_and_dtypes(frame):
    for back in both_ways(frame):
        pd.testing.assert_frame_equal(back, frame, check_exact=True, check_index_type=True)
        assert back.attrs == frame.attrs
    for _, column in frame.items():
        pd.testing.assert_series_equal(Blob(column).load(), column, check_exact=True)


def dataset(rows):
    columns = {
        "text": [None if n % 7 == 0 else "é" * (n % 5) for n in rows],
        "ids": [list(range(n % 4)) for n in rows],
        "label": [n % 2 for n in rows],
        "more": [{"flag": n % 3 == 0, "score": None if n % 2 else n / 2} for n in rows],
    }
    labels = datasets.ClassLabel(names=["no", "yes"])
    return datasets.Dataset.from_dict(columns, split="train").cast_column("label", labels)


def test_a_data_set_is_named_by_its_rows_however_they_are_held(tmp_path):
    whole, part = dataset(range(1300)), dataset(range(3, 1203))
    part.save_to_disk(tmp_path, num_shards=3)
    same = [
        whole.select(range(3, 1203)),
        dataset(range(1202, 2, -1)).select(list(range(1199, -1, -1))),
        datasets.load_from_disk(tmp_path),
    ]
    assert {Blob(other) for other in same} == {Blob(part)} != {Blob(whole)}
    for value in part, part.select([]), part.with_format("numpy", ["ids"]):
        for back in both_ways(value):
            assert back.features == value.features and back.format["type"] == value.format["type"]
            assert set(back.format["columns"]) == set(value.format["columns"])
            assert back.to_dict() == value.to_dict() and back.split == "train"
    assert both_ways(datasets.DatasetDict(train=part))[0]["train"][1] == part[1]


def test_a_large_data_set_is_mapped_and_leaves_no_file():
    large = datasets.Dataset.from_dict({"text": [f"{n:5000}" for n in range(1000)]})
    before = set(scratch.root().iterdir())
    back = Blob(large).load()
    assert set(scratch.root().iterdir()) <= before
    assert back.map(lambda row: {"n": int(row["text"])})["n"] == list(range(1000))


def test_verify_says_where_tables_differ():
    old, new = (pd.DataFrame({"a": ["x", "y"], "b": [1, b]}) for b in (2.0, 2.0001))
    assert difference(old, new, 0, "result") == "result['b'] differs in 1 of its values"
    assert difference(old, new, 0.01, "result") is None
    old, new = map(datasets.Dataset.from_pandas, (old, new))
    assert difference(Blob(old), Blob(new), 0, "result").startswith("result[1].b is 2.0001")
    assert difference(old, new, 0.01, "result") is None


def test_names_are_the_same_in_every_process():
    value = "[{bytes([n]) * 2000 for n in range(9)}, b'x' * 2000]"
    code = f"from trialtree import Blob; print(Blob({value}).name)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == Blob(eval(value)).name


def test_a_spooled_blob_is_a_copy_whose_file_goes_with_it():
    before, array = set(scratch.root().iterdir()), np.ones(2**20)
    blob = Blob(array)
    [file] = set(scratch.root().iterdir()) - before
    array[0] = 2
    copied, sent = copy.deepcopy(blob), pickle.dumps(blob)
    del blob
    assert copied.load()[0] == 1
    del copied
    assert not os.path.exists(file) and pickle.loads(sent).load()[0] == 1


@pytest.mark.parametrize("position", [3, 12, -1])
@pytest.mark.parametrize(
    "value", [np.ones(500), {"w": torch.ones(2**21)}], ids=["pack", "weights"]
)
def test_damage_is_reported_as_damage_wherever_it_is(tmp_path, value, position):
    store, blob = Store(tmp_path), Blob(value)
    data = bytearray(blob.read())
    data[position] ^= 0x55
    store.files.write(blob_path(blob.name), bytes(data), replace=True)
    with pytest.raises(DamageError):
        store.blob(blob.name).load()
    assert store.damaged()


def test_a_large_value_needs_little_memory_beside_itself(tmp_path):
    store, size = Store(tmp_path), 100 * 2**20
    tracemalloc.start()
    try:
        blob = Blob({0: np.ones((size // 8192, 1024))[::-1]})
        store.put_blobs([blob])
        assert store.blob(blob.name).load()[0].nbytes == size
        assert size < tracemalloc.get_traced_memory()[1] < 1.2 * size
    finally:
        tracemalloc.stop()
