"""Decides which statements may affect code that never names them.

A top-level statement has an effect if running it may do more than define its own names, as
`torch.set_default_dtype(...)` or `@register` does. Only calls that are known to be harmless are
assumed to have none.
"""

import builtins
import re
from collections.abc import Callable
from dataclasses import dataclass

from trialtree.reuse.syntax import Actions, Chain, Statement

_HARMLESS_CALL = re.compile(
    r"(abc|collections|contextlib|dataclasses|enum|fractions|functools|itertools|math|operator"
    r"|os\.path|pathlib|pydantic\w*|re|string|textwrap|trialtree|types|typing\w*)\..*"
    r"|builtins\.(?!(setattr|delattr|exec|eval|next|map|filter|globals|vars|__import__)$).*"
    r"|logging\.getLogger|os\.(getenv|environ\.get)|json\.loads?|numpy\.(array|arange|linspace)"
    r"|torch\.(device|tensor|no_grad|inference_mode|cuda\.is_available)(\.\(\))?"
)
_HARMLESS_METHOD = re.compile(
    r"copy|encode|format|get|items|join|keys|lower|read|read_text|replace|resolve|setter|split"
    r"|splitlines|strip|union|upper|values|with_name"
)
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
_SETS_AN_OPTION = re.compile(r".*\.(set_|use_|enable_|disable_|register)\w*")
_UNDONE_OR_HARMLESS = re.compile(
    r"(builtins|trialtree|atexit)\b.*|.*(seed|_state|logging|verbosity|progress_bar).*"
    r"|torch\.(autograd\.)?(set_default_dtype|set_grad_enabled|set_num_threads|set_detect_anomaly"
    r"|set_float32_matmul_precision|use_deterministic_algorithms|cuda\.set_device)"
)
"""The options that `process_state` undoes after a stage, or that change no result."""
MAX_DEPTH = 8


@dataclass(frozen=True)
class Definition:
    """A statement of the project that a dotted name leads to, and the rest of that name."""

    module: str
    statement: Statement
    rest: Chain


Origin = str | Definition | None
"""A library's dotted name, a definition in the project, or None if the origin is not known."""


@dataclass(frozen=True)
class Effects:
    """Answers questions about the statements of a project."""

    statements: Callable[[str], tuple[Statement, ...] | None]
    """Returns the statements of a project module, and None for any other name."""

    def has_effect(self, module: str, statement: Statement) -> bool:
        """Return whether running the top-level statement may do more than define its names."""
        registers = "__init_subclass__" in statement.words or ("type",) in statement.bases
        return (
            statement.kind == "action"
            or registers
            or not self._harmless(module, statement, statement.on_import, 0)
        )

    def patches_library(self, module: str, statement: Statement) -> bool:
        """Return whether the statement may change a library where no comparison can see it.

        That is in native state, as `torch.set_flush_denormal` does, in the class of an object, or
        in `sys.modules`.
        """
        for chain in statement.changes:
            is_table = self.origin(module, statement, chain) == "sys.modules"
            if is_table or chain[-2:-1] == ("__class__",):
                return True
        calls = statement.on_import.calls | statement.on_call.calls | statement.nested.calls
        origins = (self.origin(module, statement, chain) for chain in calls)
        return any(
            _SETS_AN_OPTION.fullmatch(origin) and not _UNDONE_OR_HARMLESS.fullmatch(origin)
            for origin in origins
            if isinstance(origin, str)
        )

    def origin(self, module: str, user: Statement | None, chain: Chain, depth: int = 0) -> Origin:
        """Return what `chain` refers to in a module, as read by the statement `user`."""
        name, rest = chain[0], chain[1:]
        binders = [s for s in self.statements(module) or () if name in s.binds]
        aliases = [*(user.aliases if user else ()), *(a for s in binders for a in s.aliases)]
        targets = {target for alias, target in aliases if alias == name}
        if not targets:
            if len(binders) == 1:
                return Definition(module, binders[0], rest)
            if not name or binders:
                return None
            if hasattr(builtins, name):
                return ".".join(("builtins", *chain))
            stars = [s.aliases for s in self.statements(module) or () if "*" in s.binds]
            targets = {(*target, name) for star in stars for _, target in star}
            if len(targets) != 1:
                return None
        full = min(targets) + rest
        for length in range(len(full) - 1, 0, -1):
            if self.statements(owner := ".".join(full[:length])) is not None:
                deeper = depth < MAX_DEPTH
                return self.origin(owner, None, full[length:], depth + 1) if deeper else None
        return None if self.statements(full[0]) is not None else ".".join(full)

    def _harmless(self, module: str, user: Statement, actions: Actions, depth: int) -> bool:
        return (
            depth < MAX_DEPTH
            and not actions.changes
            and all(self._harmless_call(module, user, chain, depth) for chain in actions.calls)
        )

    def _harmless_call(self, module: str, user: Statement, chain: Chain, depth: int) -> bool:
        origin = self.origin(module, user, chain)
        if isinstance(origin, str):
            return bool(_HARMLESS_CALL.fullmatch(origin))
        if origin is None or origin.rest:
            return len(chain) > 1 and bool(_HARMLESS_METHOD.fullmatch(chain[-1]))
        called = origin.statement
        if called.kind == "class":
            bases = Actions(calls=called.bases)  # Creating an instance calls their constructors.
            plain = self._harmless(origin.module, called, bases, depth + 1)
            return plain and not called.words & _CONSTRUCTORS
        return called.kind == "function" and self._harmless(
            origin.module, called, called.on_call, depth + 1
        )
