"""The global random generators, and whether a block of code depends on the state that it finds.

A state is a list of JSON data. Until its library is imported, it may also be a seed, or None for
a seed from the system.
"""

import base64
import functools
import json
import random
import sys
import threading
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from trialtree.processes import import_hooks

States = dict[str, Any]


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _get_random(module: Any) -> list[Any]:
    version, words, gaussian = module.getstate()
    return [version, _text(array("I", words).tobytes()), gaussian]


def _set_random(module: Any, state: list[Any]) -> None:
    module.setstate((state[0], tuple(array("I", base64.b64decode(state[1]))), state[2]))


def _get_numpy(module: Any) -> list[Any]:
    kind, words, *rest = module.get_state()
    return [kind, _text(words.tobytes()), *rest]


def _set_numpy(module: Any, state: list[Any]) -> None:
    module.set_state((state[0], array("I", base64.b64decode(state[1])), *state[2:]))


def _get_torch(torch: Any) -> list[Any]:
    return [torch.initial_seed(), _text(torch.get_rng_state().numpy().tobytes())]


def _set_torch(torch: Any, state: list[Any]) -> None:
    data = bytearray(base64.b64decode(state[1]))
    torch.set_rng_state(torch.frombuffer(data, dtype=torch.uint8))


_idle_gpu = [0, 0]
"""The seed and offset of the GPU's generator, in a process that has not started CUDA."""


def _get_gpu(torch: Any) -> list[Any]:
    if not torch.cuda.is_initialized():
        return list(_idle_gpu)
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    return [generator.initial_seed(), generator.get_offset()]


def _set_gpu(torch: Any, state: list[Any]) -> None:
    if torch.backends.cuda.is_built():
        torch.cuda.manual_seed_all(state[0])
    _idle_gpu[:] = state
    if torch.cuda.is_initialized():
        torch.cuda.default_generators[torch.cuda.current_device()].set_offset(state[1])


class _Generator(NamedTuple):
    library: str
    get: Callable[[Any], list[Any]]
    set: Callable[[Any, list[Any]], None]
    seed: Callable[[Any, int], object]
    owners: tuple[str, ...]
    """The modules that offer the functions below."""
    functions: dict[str, str]
    """What each function does to the state: `seed`, `get` or `set`."""


_TORCH = {"manual_seed": "seed", "seed": "seed", "set_rng_state": "set"}
_TORCH |= {"get_rng_state": "get", "initial_seed": "get"}
_GENERATORS = {
    "random": _Generator(
        "random",
        _get_random,
        _set_random,
        lambda module, seed: module.seed(seed),
        ("random",),
        {"seed": "seed", "getstate": "get", "setstate": "set"},
    ),
    "numpy": _Generator(
        "numpy.random",
        _get_numpy,
        _set_numpy,
        lambda module, seed: module.seed(seed),
        ("numpy.random",),
        {"seed": "seed", "get_state": "get", "set_state": "set"},
    ),
    "torch": _Generator(
        "torch",
        _get_torch,
        _set_torch,
        lambda torch, seed: torch.default_generator.manual_seed(seed),
        ("torch", "torch.random"),
        _TORCH,
    ),
    "torch.cuda": _Generator(
        "torch",
        _get_gpu,
        _set_gpu,
        lambda torch, seed: _set_gpu(torch, [seed, 0]),
        ("torch.cuda", "torch.cuda.random"),
        _TORCH | {"manual_seed_all": "seed"},
    ),
}
_libraries: dict[str, Any] = {}
"""The library of each generator, once it is imported."""
_pending: States = {}
"""The state that each of the other generators gets on import."""
_watches: list["Watch"] = []
_own_calls = threading.local()


@contextmanager
def _unwatched() -> Iterator[None]:
    before, _own_calls.active = getattr(_own_calls, "active", False), True
    try:
        yield
    finally:
        _own_calls.active = before


def state_of(name: str) -> Any:
    """Return the state of one generator."""
    _wrap_imported()
    if name not in _libraries:
        return _pending.get(name)
    with _unwatched():
        return _GENERATORS[name].get(_libraries[name])


def capture() -> States:
    """Return the state of every generator."""
    return {name: state_of(name) for name in _GENERATORS}


def restore(states: Mapping[str, Any]) -> None:
    """Give generators these states."""
    _wrap_imported()
    with _unwatched():
        for name, state in states.items():
            if name not in _libraries:
                _pending[name] = state
            elif isinstance(state, list):
                _GENERATORS[name].set(_libraries[name], state)
            else:
                number = random.SystemRandom().getrandbits(32) if state is None else state
                _GENERATORS[name].seed(_libraries[name], number)


def seed(number: int | None) -> None:
    """Seed every generator. None draws the seeds from the system."""
    restore(dict.fromkeys(_GENERATORS, number))


def is_global(value: Any) -> bool:
    """Return whether a value is the object behind `random.random` or `numpy.random.random`."""
    modules = filter(None, map(sys.modules.get, ("random", "numpy.random")))
    return any(value is getattr(module.random, "__self__", module) for module in modules)


def state_of_own(value: Any) -> Any:
    """Return the state of a generator that code has created, or None for any other value."""
    if type(value) is random.Random:
        return _get_random(value)
    if (torch := sys.modules.get("torch")) and type(value) is torch.Generator:
        return _text(value.get_state().numpy().tobytes())
    if (numpy := sys.modules.get("numpy.random")) and type(value) is numpy.RandomState:
        return json.dumps(value.get_state(legacy=False), default=lambda words: words.tolist())
    if numpy and type(value) is numpy.Generator:
        return json.dumps(value.bit_generator.state, default=lambda words: words.tolist())
    return None


def restore_own(value: Any, state: Any) -> None:
    """Give such a generator the state that `state_of_own` has returned."""
    if type(value) is random.Random:
        _set_random(value, state)
    elif hasattr(value, "bit_generator"):
        value.bit_generator.state = json.loads(state)
    elif hasattr(value, "manual_seed"):
        torch = sys.modules["torch"]
        value.set_state(torch.frombuffer(bytearray(base64.b64decode(state)), dtype=torch.uint8))
    else:
        value.set_state(json.loads(state))


class Watch:
    """Notes what a block does to the generators, by wrapping the functions that seed them.

    A change that bypasses those functions counts as a draw, which errs towards less sharing.
    """

    def __init__(self, seeded: Mapping[str, Any] | None = None) -> None:
        """Start from the states in `seeded`, which earlier code has chosen."""
        restore(seeded or {})
        self.start, self.seeded = capture(), set(seeded or ())
        self._replaced: set[str] = set()
        """The generators whose state no longer follows from the one that the block found."""
        self._drawn: set[str] = set()
        self._kept: set[str] = set()
        """The generators whose initial state the block has copied, and has not put back."""
        self._copies: dict[tuple[str, int], tuple[bool, bool]] = {}
        """For the hash of each copied state, whether it was replaced and seeded by then."""

    def __enter__(self) -> "Watch":
        _watches.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _watches.remove(self)

    def used(self) -> set[str]:
        """Return the generators whose initial state the block has drawn from or copied."""
        for name in _GENERATORS:
            self.note_draws(name)
        return self._drawn | self._kept

    def chosen(self) -> States:
        """Return the state of each generator that code has seeded."""
        now, then = state_of("torch"), self.start["torch"]
        if "torch" not in self._replaced and isinstance(then, list) and now[0] != then[0]:
            self.seeded.add("torch")  # `torch.default_generator` has a `manual_seed` too.
        return {name: state_of(name) for name in sorted(self.seeded)}

    def left(self) -> States:
        """Return the states that the block has left for later code. None is unpredictable."""
        chosen = self.chosen()
        moved = {name: state for name, state in chosen.items() if state != self.start[name]}
        return moved | {name: chosen.get(name) for name in sorted(self._replaced)}

    def take(self, states: Mapping[str, Any]) -> None:
        """Continue from what `left` has returned in another process."""
        restore(states)
        self._replaced.update(states)
        self.seeded -= states.keys()
        self.seeded |= {name for name, state in states.items() if state is not None}

    def note_draws(self, name: str) -> None:
        """Note whether the block has drawn from the state that it found."""
        is_open = name not in self._replaced and name not in self._drawn
        if is_open and state_of(name) != self.start[name]:
            self._drawn.add(name)

    def note_call(self, name: str, action: str, has_argument: bool) -> None:
        """Note that one of a generator's functions has returned."""
        copy = name, hash(tuple(state_of(name)))
        is_replaced, is_seeded = True, has_argument
        if action == "get":
            self._copies[copy] = name in self._replaced, name in self.seeded
            self._kept |= {name} - self._replaced
            return
        if action == "set" and copy in self._copies:
            # The copy only served to put the state back, as in `torch.random.fork_rng`.
            is_replaced, is_seeded = self._copies[copy]
            self._kept -= set() if is_replaced else {name}
        (self._replaced.add if is_replaced else self._replaced.discard)(name)
        (self.seeded.add if is_seeded else self.seeded.discard)(name)


@contextmanager
def aside(number: int = 0) -> Iterator[None]:
    """Run the block with seeded generators, and leave the enclosing code's as they were."""
    before = capture()
    try:
        with Watch(dict.fromkeys(_GENERATORS, number)):
            yield
    finally:
        restore(before)


def _wrap_imported(finished: Any = None) -> None:
    """Wrap the functions of the libraries that have been imported since the last call."""
    for name, generator in _GENERATORS.items():
        if name in _libraries or (library := sys.modules.get(generator.library)) is None:
            continue
        if library is not finished and getattr(library.__spec__, "_initializing", False):
            continue
        _libraries[name] = library
        for owner in generator.owners:
            for function, action in generator.functions.items():
                _wrap(sys.modules[owner], function, name, action)
        if name in _pending:
            restore({name: (pending := _pending.pop(name))})
            state = state_of(name)
            for watch in _watches:
                restore({name: state if watch.start[name] == pending else watch.start[name]})
                watch.start[name] = state_of(name)
            restore({name: state})


def _wrap(owner: Any, function: str, name: str, action: str) -> None:
    original = getattr(owner, function)

    @functools.wraps(original)
    def watched(*arguments: Any, **options: Any) -> Any:
        if not _watches or getattr(_own_calls, "active", False):
            return original(*arguments, **options)
        watch, given = _watches[-1], next(iter([*arguments, *options.values()]), None)
        if action != "get":
            watch.note_draws(name)
        result = original(*arguments, **options)
        if (name, action) == ("torch.cuda", "seed") and given is not None:
            _idle_gpu[:] = int(given) % 2**64, 0
        watch.note_call(name, action, given is not None)
        return result

    watched.__module__, watched.__qualname__ = owner.__name__, function  # So that it pickles.
    setattr(owner, function, watched)


import_hooks.after["numpy.random"].append(_wrap_imported)
import_hooks.after["torch"].append(_wrap_imported)
