"""Repeats the changes that a stage has made to its arguments on the caller's own objects.

Both sides number the objects in the arguments in the order in which they are encoded. A change
is the new contents of one object, in which the others stand as their numbers. So every reference
that the caller holds to a part of an argument stays valid, as after a plain call.
"""

import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType, MemberDescriptorType
from typing import Any

from trialtree.values import bulk, codec, tables
from trialtree.values.blob import Blob
from trialtree.values.encoding import CLASS, DATA, SCALARS, refusing
from trialtree.values.folder import Folder

_OBJECT = "argument"


class _Lister(codec.BlobEncoder):
    def __init__(self) -> None:
        super().__init__(None)
        self.objects: list[Any] = []

    def encode(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return None
        if not isinstance(value, tuple | frozenset | bytes):
            self.objects.append(value)
        is_leaf = isinstance(value, set | frozenset | Blob | Folder) or bulk.bulk_of(value)
        return None if is_leaf or tables.is_table(value) else super().encode(value)


def objects_in(value: Any) -> list[Any]:
    """Return the objects in a value that may change. Values that encode alike give equal lists."""
    lister = _Lister()
    lister.run(value)
    return lister.objects


class _Encoder(codec.BlobEncoder):
    def __init__(self, objects: list[Any]) -> None:
        super().__init__(None)
        self._numbers = {id(item): number for number, item in enumerate(objects)}

    def encode(self, value: Any) -> Any:
        if id(value) in self._numbers:
            return {CLASS: _OBJECT, DATA: self._numbers[id(value)]}
        return super().encode(value)

    def contents(self, value: Any) -> Any:
        self.blobs = {}
        with refusing():
            return super().encode(value)


class _Decoder(codec.BlobDecoder):
    def __init__(self, objects: list[Any], open_blob: Callable[[str], Blob[Any]]) -> None:
        super().__init__(Any, open_blob)
        self._objects = objects

    def tagged(self, name: str, data: dict[str, Any]) -> Any:
        return self._objects[data[DATA]] if name == _OBJECT else super().tagged(name, data)


def forget_properties(before: list[Any], after: list[Any]) -> None:
    """Drop what cached properties have added to the objects, as any process can compute it."""
    for copy, item in zip(before, after, strict=True):
        for name in getattr(item, "__dict__", {}).keys() - getattr(copy, "__dict__", {}).keys():
            if isinstance(getattr(type(item), name, None), cached_property):
                del vars(item)[name]


def changes(before: list[Any], after: list[Any], blobs: dict[str, Blob[Any]]) -> list[list[Any]]:
    """Return the number and the contents of each object that differs from its untouched copy."""
    old, new, found = _Encoder(before), _Encoder(after), []
    for number, (copy, item) in enumerate(zip(before, after, strict=True)):
        contents = new.contents(item)
        if codec.digest(contents) != codec.digest(old.contents(copy)):
            found.append([number, contents])
            blobs |= new.blobs
    return found


def repeat(
    found: list[list[Any]], objects: list[Any], open_blob: Callable[[str], Blob[Any]]
) -> None:
    """Make the changes to these objects. Raise `TypeError` if that would not equal a call."""
    uses, decoder = Counter(map(id, objects)), _Decoder(objects, open_blob)
    for number, contents in found:
        if uses[id(objects[number])] > 1:
            raise TypeError("the arguments hold one object twice, and the stage got two copies")
        overwrite(objects[number], decoder.decode(contents))


def overwrite(target: Any, source: Any) -> None:
    """Give `target` the contents of another object of its class, or raise `TypeError`."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if (torch and isinstance(target, torch.Tensor)) or (numpy and type(target) is numpy.ndarray):
        if (target.shape, target.dtype) != (source.shape, source.dtype):
            raise TypeError("an array has got another shape or dtype")
        (target if numpy and type(target) is numpy.ndarray else target.detach())[...] = source
        return
    if isinstance(target, tuple | frozenset | MappingProxyType):
        raise TypeError("it is read-only")
    base: Any
    for base in (list, set, deque, bytearray, OrderedDict, dict):
        if isinstance(target, base):
            base.clear(target)
            if issubclass(base, dict):
                for key, item in base.items(source):
                    base.__setitem__(target, key, item)
            else:
                (base.update if base is set else base.extend)(target, base.__iter__(source))
            break
    if hasattr(target, "__dict__"):
        vars(target).clear()
        vars(target).update(vars(source))
    for slot in _slots(type(target)):
        with suppress(AttributeError):
            slot.__set__(target, slot.__get__(source))


def _slots(cls: type) -> Iterator[MemberDescriptorType]:
    for owner in cls.__mro__:
        if "__slots__" in vars(owner):
            yield from (m for m in vars(owner).values() if isinstance(m, MemberDescriptorType))
