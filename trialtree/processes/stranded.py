"""Changes that can't leave the process that made them, and the later code that would miss them.

Much of such state is a cache, which later code fills again in the same way. A change is therefore
described by what later code must do in order to be unaffected.
"""

import re
import sys
from collections.abc import Container, Iterable
from typing import Any, Literal, NamedTuple

from trialtree.processes import summary
from trialtree.processes.module_state import ABSENT, Change
from trialtree.reuse import installed, libraries
from trialtree.reuse.reach import Uses


class Stranded(NamedTuple):
    """A change that one process has made, and that no other can be given."""

    place: str
    kind: Literal["changed", "filled", "options", "patched"]
    """What later code must do if it uses the place.

    It must be able to fill what was `filled`, set the same `options`, or have `patched` the
    library likewise. Nothing makes up for anything else that has `changed`.
    """
    marks: dict[str, str]
    """Hashes of the entries, with which those of later code must agree."""

    @property
    def name(self) -> str:
        """The dotted name of the place."""
        return self.place.replace(":", ".").rstrip(".")


def of_global(change: Change, project: Container[str], *, strict: bool = False) -> Stranded | None:
    """Describe a change that can't be sent, or return None if it is only a library's own.

    Unless `strict`, that is any change of the private attributes of a library's object.
    """
    place, value, before = change.place, change.value, change.before
    if before is None:
        return _filled(place, {"": value}, project)
    now = summary.of(value, project)
    if isinstance(value, dict) and len(value) > change.size and not change.is_cached:
        items = list(value.items())
        if summary.of(dict(items[: change.size]), project).data == before.data:
            added = {summary.of(key, project).data: item for key, item in items[change.size :]}
            return _filled(place, added, project)
    if now.data != before.data or (strict and now.internals != before.internals):
        return Stranded(place, "changed", {})
    return Stranded(place, "options", {"": now.options}) if now.options != before.options else None


def _filled(place: str, entries: dict[str, Any], project: Container[str]) -> Stranded:
    summaries = {key: summary.of(item, project) for key, item in entries.items()}
    if entries.get("") is ABSENT or any(item.evolves for item in summaries.values()):
        return Stranded(place, "changed", {})
    return Stranded(place, "filled", {k: s.data for k, s in summaries.items()})


def of_patch(place: str, value: Any, project: Container[str]) -> Stranded:
    """Describe a patch that can't be sent."""
    # Wrapping the old function a second time does not give what wrapping it once does.
    wraps = any(callable(cell.cell_contents) for cell in getattr(value, "__closure__", None) or ())
    return Stranded(place, "patched", {} if wraps else {"": summary.of(value, project).data})


def is_used(stranded: Stranded, uses: Uses) -> bool:
    """Return whether code may use the place."""
    owner, _, name = stranded.place.partition(":")
    if stranded.kind != "patched":
        # An imported object is judged where it is defined. A library's may load itself lazily.
        global_ = owner, name.partition(".")[0]
        return global_ in uses.names and (
            stranded.kind == "filled" or global_ not in uses.imported
        )
    if stranded.place == "builtins:print":
        return False  # It changes no result, and scripts often silence it.
    top, tops = owner.partition(".")[0], {library.partition(".")[0] for library in uses.libraries}
    if name in uses.words or top in tops:
        return True
    if top in sys.stdlib_module_names:
        return bool(tops - {"trialtree", "typing"})
    patched = installed.required_by([top])
    return bool(patched) and patched <= installed.required_by(
        libraries.computing(tops), extras=True
    )


def can_make_up(stranded: Stranded, uses: Uses) -> bool:
    """Return whether code that uses the place may be unaffected, as `agrees` must then confirm."""
    if stranded.kind == "filled":
        return re.split("[:.]", stranded.place)[-1] in uses.assigned
    return bool(stranded.marks)


def agrees(earlier: Stranded, later: Iterable[Stranded]) -> bool:
    """Return whether code that left `later` has made up for a change that it did not get."""
    same = [stranded for stranded in later if stranded.place == earlier.place]
    if earlier.kind == "filled":
        marks = [mark for stranded in same for mark in stranded.marks.items()]
        return all(earlier.marks.get(key, mark) == mark for key, mark in marks)
    return earlier in same
