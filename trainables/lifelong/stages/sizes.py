"""Parameter counts."""

from dataclasses import dataclass

from trainables.lifelong.network import Network, Route
from trialtree import stage


@dataclass(frozen=True)
class Sizes:
    backbone: int
    """Without the added tokens."""
    module: int


@stage
def count_parameters(network: Network) -> Sizes:
    from trainables.lifelong.model import RoutedGPT2

    model = RoutedGPT2(network, {}, [Route("any", ({"any": 1.0},))])
    added = model.gpt2.wte.weight[model.ans :].numel()
    return Sizes(
        backbone=sum(p.numel() for p in model.gpt2.parameters()) - added,
        module=sum(p.numel() for p in model.pool.parameters()),
    )
