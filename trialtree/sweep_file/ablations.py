"""The `ablate` key of a sweep file, which is short for a list of variants."""

from typing import Any

from trialtree.errors import InputError
from trialtree.sweep_file import limits
from trialtree.sweep_file.nested import assign, merge


def expand(data: dict[str, Any], where: str) -> None:
    """Replace `ablate` in a sweep's data with the variant `full` and one `no_KEY` for each key.

    These come first, and `variants` may add to them or change them.
    """
    parts, others = data.pop("ablate", {}), data.get("variants", {})
    if not isinstance(parts, dict):
        raise InputError(
            f"{where}: ablate must give each setting the value that turns it off, as in "
            "`ablate: {dropout: 0.0, augment: false}`."
        )
    if not parts or not isinstance(others, dict):  # Validation explains such `variants`.
        return
    variants: dict[str, Any] = {"full": {}}
    for key, value in parts.items():
        limits.check_dotted(key, where)
        assign(variants.setdefault(f"no_{key}", {}), key.split("."), value)
    data["variants"] = merge(variants, {name: own or {} for name, own in others.items()})
