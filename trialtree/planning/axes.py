"""The combinations of axes that a sweep file declares."""

import itertools
from collections.abc import Iterator
from typing import Any

from trialtree.core.trial import distinct
from trialtree.errors import InputError
from trialtree.sweep_file.nested import lookup
from trialtree.sweep_file.schema import LoadedSweep

_UNSET = object()


def combinations(sweep: LoadedSweep) -> Iterator[dict[str, Any]]:
    """Check the sweep's axes, and yield each combination of a variant, grid values and a seed.

    The variant changes slowest. Trials that start together then have the least in common, so they
    keep the workers busy instead of waiting for the same stage.
    """
    spec = sweep.spec
    varied = [("grid", axis) for axis in spec.grid]
    varied += [("search.space", axis) for axis in (spec.search.parameters if spec.search else ())]
    for section, axis in varied:
        if axis in ("variant", "seed"):
            raise InputError(
                f"{sweep.path}: {section}.{axis}: list the {axis}s under `{axis}s:` instead."
            )
        if section != "grid" and axis in spec.grid:
            raise InputError(f"{sweep.path}: the grid and the search both set {axis}. Keep one.")
        for variant, changes in spec.variants.items():
            applies = section == "grid" or (spec.search and axis in spec.search.of(variant).space)
            if applies and lookup(changes, axis.split("."), _UNSET) is not _UNSET:
                raise InputError(
                    f"{sweep.path}: variants.{variant} and the {section.partition('.')[0]} both "
                    f"set {axis}. Keep one."
                )
    for axis, values in spec.grid.items():
        if len(distinct(values)) < len(values):
            raise InputError(f"{sweep.path}: grid.{axis} lists a value twice.")
    for point in itertools.product(spec.variants, *spec.grid.values(), spec.all_seeds):
        yield dict(zip(["variant", *spec.grid, "seed"], point, strict=True))
