"""What a GPU can do. Only its name is known if a cluster has yet to start its nodes."""

import re

_AMPERE_OR_LATER = re.compile(
    r"\b(A(2|10G?|16|30|40|100|800)|L(4|20|40S?)|G?H(20|100|200|800)|G?B(10|100|200|300)"
    r"|RTX[ -]?(A\d+|[345]0[5-9]0|PRO)|Ada)\b"
)


def has_bf16(model: str, capability: float | None = None) -> bool:
    """Return whether a GPU is known to compute in bf16. `model` is nvidia-smi's name or Ray's."""
    return capability >= 8 if capability else bool(_AMPERE_OR_LATER.search(model))
