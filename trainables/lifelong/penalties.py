"""The baselines' regularisers."""

from collections.abc import Iterable, Mapping

from torch import Tensor


def entropy(coefficients: Iterable[Tensor]) -> Tensor | float:
    """ACM's: the entropy of each layer's softmax, in nats, summed over the layers."""
    return sum(-(c.softmax(0) * c.log_softmax(0)).sum() for c in coefficients)


def elastic(
    weights: Mapping[str, Tensor], anchor: Mapping[str, Tensor], importance: Mapping[str, Tensor]
) -> Tensor | float:
    """EWC's, without lambda and, as in ACM's code, without a factor of one half."""
    return sum((importance[n] * (w - anchor[n]).square()).sum() for n, w in weights.items())
