"""The check on what a user's function returns in place of one of ours."""

import math
from typing import Any


def is_finite(value: Any) -> bool:
    """Whether it is one finite number: Python's, NumPy's or a tensor. A bool is a slip."""
    try:
        return not isinstance(value, bool) and math.isfinite(value)
    except (TypeError, ValueError, RuntimeError):
        return False
