"""The baselines' regularisers."""

from collections.abc import Iterable, Mapping

from torch import Tensor


def entropy(coefficients: Iterable[Tensor]) -> Tensor | float:
    """Return ACM's regulariser: the sum of the entropies of the layers' softmaxes, in nats."""
    return sum(-(c.softmax(0) * c.log_softmax(0)).sum() for c in coefficients)


def elastic(
    weights: Mapping[str, Tensor], anchor: Mapping[str, Tensor], importance: Mapping[str, Tensor]
) -> Tensor | float:
    """Return EWC's penalty without lambda. As in ACM's code, it has no factor of one half."""
    return sum((importance[n] * (w - anchor[n]).square()).sum() for n, w in weights.items())
