"""Hashes of what an object holds, which are equal in every process.

A library's object may change whenever it is used, without any effect on later results. Its
attributes are therefore hashed apart from arrays and from the project's own data.
"""

import hashlib
import io
import json
import logging
import pickle
import random
import re
import sys
from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

from trialtree.processes import generators
from trialtree.values import bulk
from trialtree.values.encoding import SCALARS

MAX_ELEMENTS = 1 << 20
"""The number of evenly spaced elements that stand for a larger tensor."""
_CODE = FunctionType | BuiltinFunctionType | MethodType | type | ModuleType
_RECORD_MODULES = ("types", "argparse", "queue", "_thread")
_BOOKKEEPING = re.compile(r"cache|warn|(^|_)count$")
"""The attributes of a library's object that are left out."""


class Summary(NamedTuple):
    """An object's state, in the parts that later code can depend on in different ways."""

    data: str
    options: str
    """The public attributes of libraries' objects, such as a model's `training`."""
    internals: str
    """Their private attributes."""
    evolves: bool
    """Whether using the object changes it, as with a generator or a model that is trained."""


def of(value: Any, project: Container[str]) -> Summary:
    """Return the summary of a value. `project` holds the names of the project's modules."""
    walk = _Walk(project)
    with suppress(Exception):  # Any library's object may be in there, however it behaves.
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") in project:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            value = [value.__qualname__, cells, value.__defaults__, value.__kwdefaults__]
        walk.visit(value, "data")
    data, options, internals = (part.hexdigest()[:16] for part in walk.parts.values())
    return Summary(data, options, internals, walk.evolves)


class _Walk:
    def __init__(self, project: Container[str]) -> None:
        self.project, self.evolves = project, False
        self.parts = {name: hashlib.sha256() for name in Summary._fields[:-1]}
        self.seen: dict[int, Any] = {}

    def add(self, part: str, value: Any) -> None:
        data = value if isinstance(value, bytes) else ascii(value).encode()
        self.parts[part].update(data + b"\0")

    def visit(self, value: Any, part: str) -> None:
        """Hash a value into a part. Arrays and libraries' objects within it have their own."""
        if type(value) in SCALARS or type(value) is bytes:
            self.add(part, value)
        elif isinstance(value, _CODE | logging.Logger):
            self.add(part, getattr(value, "__qualname__", ""))
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            if isinstance(value, dict | set | frozenset | list | tuple | deque):
                self.visit_container(value, part)
            elif not (self.visit_numbers(value) or self.visit_stream(value, part)):
                self.visit_object(value, part)

    def visit_container(self, value: Any, part: str) -> None:
        if isinstance(value, set | frozenset):
            plain = SCALARS.issuperset(map(type, value))
            items = map(ascii, value) if plain else (of(v, self.project).data for v in value)
            self.add(part, sorted(items))
            return
        try:  # Plain data is hashed far faster as JSON.
            self.add(part, json.dumps(value).encode())
        except (TypeError, ValueError):
            for item in [*value, *(dict.values(value) if isinstance(value, dict) else ())]:
                self.visit(item, part)

    def visit_numbers(self, value: Any) -> bool:
        """Hash an array, a tensor or a random generator. Return False for anything else."""
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if torch and isinstance(value, torch.Tensor):
            self.evolves |= value.is_leaf and value.grad is not None
            self.add("options", value.requires_grad)
            if bulk.is_dense_tensor(tensor := value.detach()):
                sample = tensor.reshape(-1)[:: tensor.numel() // MAX_ELEMENTS + 1]
                self.add("data", b"".join(bulk.TENSOR.write(sample)))
        elif numpy and isinstance(value, numpy.ndarray) and not value.dtype.hasobject:
            if value.flags.writeable:  # A read-only array may map a file of any size.
                for chunk in bulk.ARRAY.write(value):
                    self.add("data", chunk)
        elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self.evolves = True
            self.add("data", value.getstate())
        elif (state := generators.state_of_own(value)) is not None:
            self.evolves = True
            self.add("data", state)
        else:
            return False
        return True

    def visit_stream(self, value: Any, part: str) -> bool:
        """Hash how far a generator or a file has been read. Return False for anything else."""
        if isinstance(value, GeneratorType):
            self.evolves, frame = True, value.gi_frame
            self.visit(frame and [frame.f_lasti, dict(frame.f_locals)], part)
        elif isinstance(value, io.IOBase):
            with suppress(OSError, ValueError):  # It is closed, or is being iterated.
                self.add(part, value.readable() and value.tell())
        else:
            return False
        return True

    def visit_object(self, value: Any, part: str) -> None:
        if isinstance(value, ContextVar):
            self.visit(value.get(None), part)
            return
        cls = type(value)
        if not isinstance(attributes := getattr(value, "__dict__", None), dict):
            if part == "data":
                self.evolves |= isinstance(value, Iterator)
                with suppress(Exception):
                    self.add(part, pickle.dumps(value))
            return
        derived = [base.__module__ in self.project for base in cls.__mro__[:-1]]
        is_record = all(derived) or cls.__module__ in _RECORD_MODULES
        is_record |= isinstance(value, Mapping | Sequence)
        public = "internals" if part == "internals" else "options"
        self.add(public, cls.__qualname__)
        if part == "data" and not is_record:
            with suppress(Exception):
                self.add(public, len(value))
        for name, item in list(attributes.items()):
            # The layers of a model are in `_modules`, and are as public as the model.
            is_public = not name.startswith("_") or name == "_modules"
            if is_record or (derived[0] and is_public and type(item) is not bool):
                self.visit(item, part)
            elif not _BOOKKEEPING.search(name):
                self.visit(item, public if is_public else "internals")
