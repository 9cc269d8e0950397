"""Descriptions of models, as they pass between stages. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from trainables.common.pretrained import Pretrained
from trainables.training.config import AdamW, Engine, Precision
from trialtree import Blob

Weights = Blob[dict[str, Any]]

Modules = dict[str, Weights]
"""By name. A module is one layer's two adapters."""


@dataclass(frozen=True)
class Tiny:
    """The demo's GPT-2, with one token for each word."""

    config: dict[str, Any]
    vocabulary: tuple[str, ...]
    weights: Weights

    def __hash__(self) -> int:
        return hash(self.weights)


@dataclass(frozen=True)
class Format:
    """How an example becomes tokens."""

    max_tokens: int
    context_tokens: int | None
    single_pass: bool


@dataclass(frozen=True)
class Network:
    """The GPT-2 that modules sit in, and how it is extended and fed."""

    backbone: Pretrained | Tiny
    layers: int
    reduction_factor: int
    new_tokens: Literal["random", "matched"]
    format: Format
    precision: Precision
    seed: int
    finetuned: Weights | None = None
    """What whole-model training has made of the backbone and the added tokens."""

    @property
    def words(self) -> Pretrained | tuple[str, ...]:
        """What the tokeniser is made from."""
        return self.backbone.vocabulary if isinstance(self.backbone, Tiny) else self.backbone

    def bare(self, task: str) -> "Route":
        """The route through no module."""
        return Route(task, ({},) * self.layers)


@dataclass(frozen=True)
class Route:
    """A task's way through the network."""

    task: str
    layers: tuple[dict[str, float], ...]
    """In each layer, the modules to mix and the coefficient (lambda or alpha) of each."""

    @property
    def modules(self) -> frozenset[str]:
        return frozenset(name for layer in self.layers for name in layer)


@dataclass(frozen=True)
class Training:
    optimiser: AdamW
    engine: Engine
    epochs: int
    batch_size: int
    mu: float


@dataclass(frozen=True)
class Replay:
    """An old task, as far as later training may know it."""

    route: Route
    samples: Blob[list[tuple[list[int], list[int]]]]
    """The token ids of each prompt and answer."""


@dataclass(frozen=True)
class Trained:
    route: Route
    """With its learnt coefficients."""
    modules: Modules
    """Those that were trained."""


def module_name(task: str, layer: int) -> str:
    """The module that `task` adds to `layer`."""
    return f"{task}@{layer}"


def on_routes(modules: Mapping[str, Weights], *routes: Route) -> Modules:
    """Just the modules that the routes pass through, so that no other enters a stage's key."""
    return {
        name: modules[name] for name in sorted(modules) if any(name in r.modules for r in routes)
    }
