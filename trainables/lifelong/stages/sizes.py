"""Parameter counts."""

from dataclasses import dataclass

from trainables.lifelong.network import Network, Route
from trialtree import stage


@dataclass(frozen=True)
class Sizes:
    """The numbers of parameters in the backbone and in one module."""

    backbone: int
    """The number of parameters in the backbone, without the added tokens."""
    module: int


@stage
def count_parameters(network: Network) -> Sizes:
    """Count the parameters of the backbone and of one module."""
    from trainables.lifelong.model import RoutedGPT2

    model = RoutedGPT2(network, {}, [Route("any", ({"any": 1.0},))])
    added = model.gpt2.wte.weight[model.ans :].numel()
    return Sizes(
        backbone=sum(p.numel() for p in model.gpt2.parameters()) - added,
        module=sum(p.numel() for p in model.pool.parameters()),
    )
