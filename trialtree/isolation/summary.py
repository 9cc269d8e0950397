"""Hashes of what an object holds, which are equal in every process.

A library's object also holds caches and counters, which change whenever it is used. Only its
arrays, generators, length and public options are hashed.
"""

import hashlib
import json
import logging
import pickle
import random
import sys
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

from trialtree.core import bulk
from trialtree.core.encoding import SCALARS
from trialtree.isolation import generators

MAX_ELEMENTS = 1 << 20
"""The number of evenly spaced elements that stand for a larger tensor."""
_SEQUENCES = (list, tuple, deque)


class Summary(NamedTuple):
    """An object's state, in the parts that later code can depend on in different ways."""

    data: str
    tensors: str
    options: str
    """Switches such as a model's `training`, which code may set before each use."""
    evolves: bool
    """Whether using the object changes it, as with a generator or a model that is trained."""


def of(value: Any, project: Container[str]) -> Summary:
    """Return the summary of a value. `project` holds the names of the project's modules."""
    walk = _Walk(project)
    with suppress(Exception):  # Any library's object may be in there, however it behaves.
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") in project:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            value = [value.__qualname__, cells, value.__defaults__, value.__kwdefaults__]
        walk.visit(value, is_own=True)
    data, tensors, options = (part.hexdigest()[:16] for part in walk.parts.values())
    return Summary(data, tensors, options, walk.evolves)


class _Walk:
    def __init__(self, project: Container[str]) -> None:
        self.project, self.evolves = project, False
        self.parts = {name: hashlib.sha256() for name in ("data", "tensors", "options")}
        self.seen: dict[int, Any] = {}

    def add(self, part: str, value: Any) -> None:
        data = value if isinstance(value, bytes) else ascii(value).encode()
        self.parts[part].update(data + b"\0")

    def visit(self, value: Any, is_own: bool) -> None:
        """Hash a value, which `is_own` unless it lies within a library's object."""
        if type(value) in SCALARS or type(value) is bytes:
            if is_own:
                self.add("data", value)
        elif isinstance(value, FunctionType | MethodType | type | ModuleType | logging.Logger):
            if is_own:
                self.add("data", getattr(value, "__qualname__", ""))
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            if isinstance(value, (dict, set, frozenset, *_SEQUENCES)):
                self.visit_container(value, is_own)
            elif not self.visit_numbers(value):
                self.visit_object(value, is_own)

    def visit_container(self, value: Any, is_own: bool) -> None:
        if isinstance(value, set | frozenset):
            if is_own:
                self.add("data", sorted(of(item, self.project).data for item in value))
            return
        if is_own:
            with suppress(TypeError, ValueError):  # Plain data is hashed far faster as JSON.
                self.add("data", json.dumps(value).encode())
                return
        items = list(dict.values(value) if isinstance(value, dict) else value)
        if is_own or not SCALARS.issuperset(map(type, items)):
            for item in [*value, *items] if is_own and isinstance(value, dict) else items:
                self.visit(item, is_own)

    def visit_numbers(self, value: Any) -> bool:
        """Hash an array, a tensor or a random generator. Return False for anything else."""
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if torch and isinstance(value, torch.Tensor):
            self.evolves |= value.is_leaf and value.grad is not None
            if bulk.is_dense_tensor(tensor := value.detach()):
                sample = tensor.reshape(-1)[:: tensor.numel() // MAX_ELEMENTS + 1]
                self.add("tensors", b"".join(bulk.TENSOR.write(sample)))
        elif numpy and isinstance(value, numpy.ndarray) and not value.dtype.hasobject:
            if value.flags.writeable:  # A read-only array may map a file of any size.
                for chunk in bulk.ARRAY.write(value):
                    self.add("data", chunk)
        elif (state := generators.state_of_own(value)) is not None:
            self.evolves = True
            self.add("data", state)
        else:
            return False
        return True

    def visit_object(self, value: Any, is_own: bool) -> None:
        if isinstance(value, GeneratorType):
            self.evolves, frame = True, value.gi_frame
            self.visit(frame and [frame.f_lasti, dict(frame.f_locals)], is_own)
            return
        if not isinstance(attributes := getattr(value, "__dict__", None), dict):
            self.evolves |= is_own and isinstance(value, Iterator)
            with suppress(Exception):
                self.add("data", pickle.dumps(value)) if is_own else None
            return
        if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self.evolves = True
            self.add("data", value.getstate())
        derived = [cls.__module__ in self.project for cls in type(value).__mro__[:-1]]
        is_record = all(derived) or type(value).__module__ in ("types", "argparse")
        if is_own and not is_record:
            with suppress(Exception):
                self.add("options", len(value))
        for name, item in list(attributes.items()):
            is_public = not name.startswith("_")
            if is_public and not is_record and type(item) in (bool, str, float, type(None)):
                self.add("options", (name, item))
            else:
                self.visit(item, is_record or (is_public and derived[0]))
