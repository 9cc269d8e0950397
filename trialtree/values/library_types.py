"""How values of the standard library's, NumPy's and torch's types are taken apart and rebuilt.

Each type has a fixed name, because its import path may differ between versions of its library.
"""

import base64
import sys
from collections import deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from types import MappingProxyType
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic_core import TzInfo

from trialtree.values.bulk import RAW_KINDS, is_dense_tensor


class Form(NamedTuple):
    """A type's conversion to simpler values and back."""

    name: str
    split: Callable[[Any], Any]
    join: Callable[[Any], Any]
    transparent: bool = False
    """Whether the simpler values are the user's own, such as a path's text or a queue's items."""


def to_text(data: bytes) -> str:
    """Return bytes in Base64."""
    return base64.b64encode(data).decode()


def _by_arguments(cls: type, *names: str) -> Form:
    get = attrgetter(*names)
    return Form(cls.__name__, lambda value: list(get(value)), lambda parts: cls(*parts))


def _with_clock(cls: type, *names: str) -> Form:
    get = attrgetter(*names, "hour", "minute", "second", "microsecond", "tzinfo", "fold")
    return Form(cls.__name__, lambda value: list(get(value)), lambda p: cls(*p[:-1], fold=p[-1]))


FORMS: dict[type, Form] = {
    bytearray: Form("bytearray", to_text, lambda text: bytearray(base64.b64decode(text))),
    complex: _by_arguments(complex, "real", "imag"),
    range: _by_arguments(range, "start", "stop", "step"),
    slice: _by_arguments(slice, "start", "stop", "step"),
    Fraction: _by_arguments(Fraction, "numerator", "denominator"),
    Decimal: Form("Decimal", str, Decimal),
    UUID: Form("UUID", str, UUID),
    date: _by_arguments(date, "year", "month", "day"),
    time: _with_clock(time),
    datetime: _with_clock(datetime, "year", "month", "day"),
    timedelta: _by_arguments(timedelta, "days", "seconds", "microseconds"),
    timezone: Form("timezone", lambda zone: list(zone.__getinitargs__()), lambda p: timezone(*p)),
    ZoneInfo: Form("ZoneInfo", attrgetter("key"), ZoneInfo),
    TzInfo: Form("TzInfo", lambda zone: zone.utcoffset(None).total_seconds(), TzInfo),
    PosixPath: Form("Path", str, PosixPath, True),
    PurePosixPath: Form("PurePosixPath", str, PurePosixPath, True),
    PureWindowsPath: Form("PureWindowsPath", str, PureWindowsPath, True),
    deque: Form("deque", lambda queue: [list(queue), queue.maxlen], lambda p: deque(*p), True),
    MappingProxyType: Form("mappingproxy", lambda proxy: proxy.copy(), MappingProxyType, True),
}


def _library(name: str) -> Any:
    return __import__(name)  # NumPy and torch are slow to import, and most values need neither.


def _split_array(value: Any) -> list[Any]:
    readable = value.ndim == 0 and value.dtype.kind in "biuf" and value.dtype.itemsize <= 8
    content = value.item() if readable else to_text(value.tobytes())
    return [value.dtype.str, list(value.shape), content]


def _join_array(parts: list[Any]) -> Any:
    numpy, (dtype, shape, content) = _library("numpy"), parts
    if isinstance(content, str):
        return numpy.ndarray(shape, dtype, bytearray(base64.b64decode(content)))
    return numpy.array(content, dtype)


def _split_tensor(value: Any) -> list[Any]:
    torch, content = _library("torch"), value.detach().cpu()
    if value.ndim == 0:
        return [value.dtype, [], content.item()]
    flat = torch.empty(content.shape, dtype=content.dtype).copy_(content).view(-1)
    return [value.dtype, list(value.shape), to_text(flat.view(torch.uint8).numpy().tobytes())]


def _join_tensor(parts: list[Any]) -> Any:
    torch, (dtype, shape, content) = _library("torch"), parts
    if not shape:
        return torch.tensor(content, dtype=dtype, device="cpu")
    if not content:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.frombuffer(bytearray(base64.b64decode(content)), dtype=dtype).view(shape).clone()


_ARRAY = Form("numpy.ndarray", _split_array, _join_array)
_NUMBER = Form("numpy.generic", _split_array, lambda parts: _join_array(parts)[()])
_STRING = Form("numpy.str_", str, lambda text: _library("numpy").str_(text), True)
_TENSOR = Form("torch.Tensor", _split_tensor, _join_tensor)
_SIZE = Form("torch.Size", list, lambda sizes: _library("torch").Size(sizes))
_DTYPE = Form(
    "torch.dtype",
    lambda dtype: str(dtype).removeprefix("torch."),
    lambda name: getattr(_library("torch"), name),
)

BY_NAME = {
    form.name: form for form in (*FORMS.values(), _ARRAY, _NUMBER, _STRING, _TENSOR, _SIZE, _DTYPE)
}


def form_of(value: Any) -> Form | None:
    """Return the form of a value, if it has one."""
    cls = type(value)
    if cls in FORMS:
        return FORMS[cls]
    if cls.__module__ == "numpy":
        numpy = sys.modules["numpy"]
        if cls is numpy.str_:
            return _STRING
        if isinstance(value, numpy.generic | numpy.ndarray) and value.dtype.kind in RAW_KINDS:
            if isinstance(value, numpy.generic):
                return _NUMBER
            return _ARRAY if cls is numpy.ndarray else None
    if cls.__module__ == "torch":
        torch = sys.modules["torch"]
        if is_dense_tensor(value):
            return _TENSOR
        return {torch.Size: _SIZE, torch.dtype: _DTYPE}.get(cls)
    return None
