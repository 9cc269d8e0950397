"""The settings of a process that code can change for whatever runs after it."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from operator import attrgetter
from typing import Any, NamedTuple

State = dict[str, Any]
"""Settings as JSON data, by name. A variable is called `$NAME`, and is None if it is not set."""


class _Switch(NamedTuple):
    library: str
    default: Any
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]


def _attribute(path: str, default: bool) -> _Switch:
    owner, _, name = path.rpartition(".")
    return _Switch(
        "torch", default, attrgetter(path), lambda t, v: setattr(attrgetter(owner)(t), name, v)
    )


def _decimal(name: str, default: Any) -> _Switch:
    return _Switch(
        "decimal",
        default,
        lambda decimal: getattr(decimal.getcontext(), name),
        lambda decimal, value: setattr(decimal.getcontext(), name, value),
    )


def _autocast(torch: Any) -> dict[str, str]:
    devices = filter(torch.is_autocast_enabled, ("cpu", "cuda"))
    return {d: str(torch.get_autocast_dtype(d)).removeprefix("torch.") for d in devices}


def _set_autocast(torch: Any, dtypes: dict[str, str]) -> None:
    for device in ("cpu", "cuda"):
        torch.set_autocast_enabled(device, device in dtypes)
        if device in dtypes:
            torch.set_autocast_dtype(device, getattr(torch, dtypes[device]))


def _pandas_options(pandas: Any) -> dict[str, Any]:
    """Return the options that differ from their defaults. `get_option` would warn of old ones."""
    config, options = pandas._config.config, {}
    for name, option in config._registered_options.items():
        value = reduce(dict.get, name.split("."), config._global_config)
        if isinstance(value, str | int | float | None) and value != option.defval:
            options[name] = value
    return options


def _set_pandas_options(pandas: Any, options: dict[str, Any]) -> None:
    for name in _pandas_options(pandas).keys() - options.keys():
        pandas.reset_option(name)
    for name, value in options.items():
        pandas.set_option(name, value)


_PRINTING = ("precision", "threshold", "edgeitems", "linewidth", "suppress", "floatmode")
_SWITCHES = {
    "torch.default_dtype": _Switch(
        "torch",
        "float32",
        lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
    ),
    "torch.default_device": _Switch(
        "torch",
        "cpu",
        lambda torch: str(torch.get_default_device()),
        lambda torch, name: torch.set_default_device(None if name == "cpu" else name),
    ),
    "torch.grad_enabled": _Switch(
        "torch", True, lambda t: t.is_grad_enabled(), lambda t, on: t.set_grad_enabled(on)
    ),
    "torch.detect_anomaly": _Switch(
        "torch", False, lambda t: t.is_anomaly_enabled(), lambda t, on: t.set_anomaly_enabled(on)
    ),
    "torch.deterministic_algorithms": _Switch(
        "torch",
        0,
        lambda torch: torch.get_deterministic_debug_mode(),
        lambda torch, mode: torch.set_deterministic_debug_mode(mode),
    ),
    "torch.float32_matmul_precision": _Switch(
        "torch",
        "highest",
        lambda torch: torch.get_float32_matmul_precision(),
        lambda torch, precision: torch.set_float32_matmul_precision(precision),
    ),
    "torch.threads": _Switch(
        "torch", None, lambda t: t.get_num_threads(), lambda t, n: n and t.set_num_threads(n)
    ),
    "torch.cudnn.enabled": _attribute("backends.cudnn.enabled", True),
    "torch.cudnn.benchmark": _attribute("backends.cudnn.benchmark", False),
    "torch.cudnn.deterministic": _attribute("backends.cudnn.deterministic", False),
    "torch.cudnn.allow_tf32": _attribute("backends.cudnn.allow_tf32", True),
    "numpy.errors": _Switch(
        "numpy",
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
        lambda numpy: numpy.geterr(),
        lambda numpy, modes: numpy.seterr(**modes),
    ),
    "numpy.printing": _Switch(
        "numpy",
        dict(zip(_PRINTING, (8, 1000, 3, 75, False, "maxprec"), strict=True)),
        lambda numpy: {name: numpy.get_printoptions()[name] for name in _PRINTING},
        lambda numpy, options: numpy.set_printoptions(**options),
    ),
    "torch.autocast": _Switch("torch", {}, _autocast, _set_autocast),
    "pandas.options": _Switch("pandas", {}, _pandas_options, _set_pandas_options),
    "sklearn.config": _Switch(
        "sklearn",
        {},
        lambda s: dict(sorted(s.get_config().items() - s._config._global_config.items())),
        lambda s, options: s.set_config(**s._config._global_config | options),
    ),
    "recursion_limit": _Switch(
        "sys", None, lambda s: s.getrecursionlimit(), lambda s, n: s.setrecursionlimit(n)
    ),
    "decimal.precision": _decimal("prec", 28),
    "decimal.rounding": _decimal("rounding", "ROUND_HALF_EVEN"),
}


@lru_cache(maxsize=4)
def _variables(encoded: tuple[tuple[bytes, bytes], ...]) -> State:
    """Decode the environment. Reading it through `os.environ` would trace every variable."""
    return {f"${os.fsdecode(name)}": os.fsdecode(value) for name, value in encoded}


def capture() -> State:
    """Return this process's settings. Those of a library that isn't imported are its defaults."""
    state = dict(_variables(tuple(vars(os.environ)["_data"].items())))
    state |= {"sys.path": list(sys.path), "sys.argv": list(sys.argv), "cwd": None}
    with suppress(FileNotFoundError):
        state["cwd"] = os.getcwd()
    for name, switch in _SWITCHES.items():
        state[name] = switch.default
        if library := sys.modules.get(switch.library):
            with suppress(RuntimeError, AttributeError):  # torch refuses to mix its TF32 APIs.
                state[name] = switch.get(library)
    return state


def changes(before: State, after: State) -> State:
    """Return the settings that differ, with their values in `after`."""
    return {
        name: after.get(name) for name in before | after if before.get(name) != after.get(name)
    }


def apply(settings: Mapping[str, Any]) -> None:
    """Change the settings of this process."""
    for name, value in settings.items():
        if name.startswith("$"):
            os.environ.pop(name[1:], None)
            os.environ.update({} if value is None else {name[1:]: value})
        elif name == "cwd":
            os.chdir(value or "/")
        elif name in _SWITCHES:
            _SWITCHES[name].set(__import__(_SWITCHES[name].library), value)
        else:
            getattr(sys, name.removeprefix("sys."))[:] = value


def restore(state: State) -> None:
    """Return to the settings that `capture` returned."""
    apply(changes(capture(), state))
