"""How pandas' values, data sets and NumPy's arrays of objects are taken apart and rebuilt.

A data frame is taken apart by column, because Arrow and Parquet change some labels and dtypes.
"""

import sys
import uuid
from collections.abc import Callable
from importlib import import_module
from typing import Any

from trialtree.values.bulk import Rows
from trialtree.values.library_types import Form

BY_NAME: dict[str, Form] = {}
_BY_CLASS: dict[tuple[str, str], Form] = {}


def _add(
    library: str, classes: str, split: Callable[[Any], list[Any]], join: Callable[..., Any]
) -> None:
    """Give the named classes a form. `join` takes the library's module and then the parts."""
    name = f"{library}/{classes.split()[0]}"
    BY_NAME[name] = Form(name, split, lambda parts: join(import_module(library), *parts))
    _BY_CLASS.update({(library, cls): BY_NAME[name] for cls in classes.split()})


def form_of(value: Any) -> Form | None:
    """Return the form of a value, if it has one here."""
    cls = type(value)
    form = _BY_CLASS.get((cls.__module__.partition(".")[0], cls.__name__))
    return None if form and cls.__name__ == "ndarray" and value.dtype.kind not in "OT" else form


def _join_objects(numpy: Any, dtype: str, shape: list[int], items: list[Any]) -> Any:
    if dtype == "T":
        return numpy.array(items, dtype).reshape(shape)
    return numpy.fromiter(items, dtype, len(items)).reshape(shape)


_add("numpy", "ndarray", lambda a: [a.dtype.kind, list(a.shape), list(a.flat)], _join_objects)


def _column(values: Any) -> Any:
    """Return the array behind a series or an index."""
    is_numpy = isinstance(values.dtype, sys.modules["numpy"].dtype)
    return values.to_numpy() if is_numpy else values.array


def _split_frame(frame: Any) -> list[Any]:
    columns = [_column(column) for _, column in frame.items()]
    return [frame.index, frame.columns, columns, frame.attrs]


def _join_frame(pandas: Any, index: Any, labels: Any, columns: list[Any], attrs: Any) -> Any:
    # Without their dtypes, pandas would guess new ones for columns of objects.
    series = {n: pandas.Series(c, dtype=c.dtype, copy=False) for n, c in enumerate(columns)}
    frame = pandas.DataFrame(series, pandas.RangeIndex(len(index)), copy=False)
    frame.index, frame.columns, frame.attrs = index, labels, attrs
    return frame


def _join_series(pandas: Any, index: Any, name: Any, values: Any, attrs: Any) -> Any:
    series = pandas.Series(values, index, values.dtype, name, copy=False)
    series.attrs = attrs
    return series


def _join_times(pandas: Any, values: Any, name: Any, frequency: str | None) -> Any:
    index = pandas.DatetimeIndex if values.dtype.kind == "M" else pandas.TimedeltaIndex
    return index(values, freq=frequency, name=name)


def _join_zoned(pandas: Any, utc: Any, zone: Any) -> Any:
    times = pandas.array(utc)
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


def _join_timestamp(pandas: Any, utc: Any, zone: Any) -> Any:
    time = pandas.Timestamp(utc)
    return time if zone is None else time.tz_localize("UTC").tz_convert(zone)


def _split_strings(array: Any) -> list[Any]:
    return [array.to_numpy(object, na_value=None), array.dtype.storage, array.dtype.na_value]


def _join_strings(pandas: Any, texts: Any, storage: str, missing: Any) -> Any:
    options = {} if missing is pandas.NA else {"na_value": missing}
    return pandas.array(texts, pandas.StringDtype(storage, **options))


def _split_masked(array: Any) -> list[Any]:
    dtype = array.dtype.numpy_dtype
    return [type(array).__name__, array.to_numpy(dtype, na_value=dtype.type(0)), array.isna()]


def _split_arrow(array: Any) -> list[Any]:
    pyarrow = sys.modules["pyarrow"]
    table = pyarrow.table({"values": pyarrow.array(array)})
    return [Rows(table.schema, len(table), lambda start, stop: table[start:stop])]


_add("pandas", "DataFrame", _split_frame, _join_frame)
_add("pandas", "Series", lambda s: [s.index, s.name, _column(s), s.attrs], _join_series)
_add(
    "pandas",
    "Index CategoricalIndex IntervalIndex PeriodIndex",
    lambda index: [_column(index), index.name],
    lambda pandas, values, name: pandas.Index(values, dtype=values.dtype, name=name),
)
_add(
    "pandas",
    "RangeIndex",
    lambda index: [index.start, index.stop, index.step, index.name],
    lambda pandas, start, stop, step, name: pandas.RangeIndex(start, stop, step, name=name),
)
_add(
    "pandas",
    "MultiIndex",
    lambda index: [list(index.levels), list(index.codes), list(index.names)],
    lambda pandas, levels, codes, names: pandas.MultiIndex(levels, codes, names=names),
)
_add(
    "pandas",
    "DatetimeIndex TimedeltaIndex",
    lambda index: [_column(index), index.name, index.freqstr],
    _join_times,
)
_add(
    "pandas",
    "Categorical",
    lambda array: [array.codes, array.categories, array.ordered],
    lambda pandas, *parts: pandas.Categorical.from_codes(*parts),
)
_add("pandas", "DatetimeArray", lambda a: [a.to_numpy(f"M8[{a.unit}]"), a.tz], _join_zoned)
_add(
    "pandas",
    "PeriodArray",
    lambda array: [array.asi8, str(array.dtype)],
    lambda pandas, ordinals, dtype: pandas.arrays.PeriodArray(ordinals, dtype),
)
_add(
    "pandas",
    "IntervalArray",
    lambda array: [array.left, array.right, array.closed],
    lambda pandas, *parts: pandas.arrays.IntervalArray.from_arrays(*parts),
)
_add("pandas", "StringArray ArrowStringArray", _split_strings, _join_strings)
_add(
    "pandas",
    "IntegerArray FloatingArray BooleanArray",
    _split_masked,
    lambda pandas, cls, values, missing: getattr(pandas.arrays, cls)(values, missing),
)
_add(
    "pandas",
    "ArrowExtensionArray",
    _split_arrow,
    lambda pandas, table: pandas.arrays.ArrowExtensionArray(table["values"]),
)
_add("pandas", "Timestamp", lambda time: [time.to_datetime64(), time.tz], _join_timestamp)
_add("pandas", "Timedelta", lambda t: [t.to_timedelta64()], lambda pandas, t: pandas.Timedelta(t))
_add("pandas", "NAType", lambda _: [], lambda pandas: pandas.NA)
_add("pandas", "NaTType", lambda _: [], lambda pandas: pandas.NaT)


def _split_dataset(dataset: Any) -> list[Any]:
    schema, arrow = dataset.features.arrow_schema.remove_metadata(), dataset.with_format("arrow")
    rows = Rows(schema, len(dataset), lambda a, b: arrow[a:b].select(schema.names).cast(schema))
    split = None if dataset.split is None else str(dataset.split)
    # The library may list the formatted columns in the order of a set.
    shown = dataset.format | {"columns": sorted(dataset.format["columns"])}
    return [rows, dataset.features.to_dict(), split, shown]


def _join_dataset(datasets: Any, table: Any, features: Any, split: Any, shown: Any) -> Any:
    info = datasets.DatasetInfo(features=datasets.Features.from_dict(features))
    # Given no fingerprint, the library would copy the table to hash it. A random one is safe,
    # because a data set without files has no cache in which to look it up.
    dataset = datasets.Dataset(table, info, split, fingerprint=uuid.uuid4().hex)
    columns = [name for name in dataset.column_names if name in shown["columns"]]
    chosen = None if columns == dataset.column_names else columns
    dataset.set_format(
        shown["type"], chosen, shown["output_all_columns"], **shown["format_kwargs"]
    )
    return dataset


_add("datasets", "Dataset", _split_dataset, _join_dataset)


def is_table(value: Any) -> bool:
    """Return whether a value has a form here and may be large."""
    return form_of(value) is not None and hasattr(value, "__len__")
