"""Encodes the new values of globals and of libraries' attributes for another process."""

import pkgutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType
from typing import Any

from trialtree.processes import generators, module_state, process_state
from trialtree.processes.library_state import LibraryState
from trialtree.processes.module_state import ABSENT, Change
from trialtree.values import bulk, codec
from trialtree.values.blob import Blob
from trialtree.values.encoding import Refusal
from trialtree.values.import_paths import path_of, resolve

Sent = dict[str, list[Any]]
"""By place, the kind of change and its encoding.

The kind is `value`, `code` or `deleted`, or else `contents` or `generator` for a change in place.
"""


@dataclass(frozen=True)
class State:
    """What a trial has changed in its process by the time that it calls a stage."""

    modules: list[str] = field(default_factory=list)
    """The modules with effects that the trainable has imported while it ran."""
    globals: Sent = field(default_factory=dict)
    """Only those that the stage uses."""
    patches: Sent = field(default_factory=dict)
    settings: process_state.State = field(default_factory=dict)
    generators: dict[str, Any] = field(default_factory=dict)
    """The states of the global random generators that it has seeded."""


class _Encoder(codec.BlobEncoder):
    def other(self, value: Any) -> Any:
        if bulk.is_dense_tensor(value) and (value.requires_grad or value.device.type != "cpu"):
            raise Refusal("a copy would lose its device or its gradients")
        return super().other(value)


def of_patch(value: Any, blobs: dict[str, Blob[Any]], references: set[str]) -> list[Any]:
    """Encode the value of a library's attribute, or raise `TypeError`."""
    if value is ABSENT:
        return ["deleted", None]
    if isinstance(value, FunctionType | BuiltinFunctionType | type):
        # A wrapper bears the name of what it wraps, and that name leads elsewhere in a worker.
        if hasattr(value, "__wrapped__") or (path := path_of(value)) is None:
            raise TypeError("it can't be imported")
        references.add(path)
        return ["code", path]
    encoder = _Encoder(references)
    encoded = encoder.run(value)
    blobs |= encoder.blobs
    return ["value", encoded]


def of_global(change: Change, blobs: dict[str, Blob[Any]], references: set[str]) -> list[Any]:
    """Encode a change of a global, or raise `TypeError`."""
    value = change.value
    if change.is_cached:
        raise TypeError("a cache can't be given a result")
    if change.before and (state := generators.state_of_own(value)):
        return ["generator", state]
    if change.before and type(value) is defaultdict:
        value = defaultdict(None, value)  # The other process has the factory, often a lambda.
    how, encoded = of_patch(value, blobs, references)
    if how == "deleted" or (change.before and how == "code"):
        raise TypeError("the change is not in its value")
    return ["contents" if change.before else how, encoded]


def receive(
    globals_: Sent, patches: Sent, libraries: LibraryState, open_blob: Callable[[str], Blob[Any]]
) -> None:
    """Make these changes in this process."""

    def decoded(how: str, encoded: Any) -> Any:
        if how == "deleted":
            return ABSENT
        return resolve(encoded) if how == "code" else codec.decode(encoded, Any, open_blob)

    for place, (how, encoded) in globals_.items():
        if how == "generator":
            generators.restore_own(pkgutil.resolve_name(place), encoded)
        else:
            module_state.put(place, decoded(how, encoded), is_in_place=how == "contents")
    libraries.apply({place: decoded(*sent) for place, sent in patches.items()})
