"""A check for the numbers that a user's function returns."""

import math
from typing import Any


def is_finite(value: Any) -> bool:
    """Return whether `value` is a single finite Python number, NumPy number or tensor.

    A bool is rejected, because returning one is probably a mistake.
    """
    try:
        return not isinstance(value, bool) and math.isfinite(value)
    except (TypeError, ValueError, RuntimeError):
        return False
