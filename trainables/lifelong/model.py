"""A GPT-2 whose layers mix Houlsby modules along a task's route."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from adapters import DoubleSeqBnConfig
from adapters.methods.modeling import Adapter
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from trainables.common.seeds import derive
from trainables.lifelong import backbone
from trainables.lifelong.network import Modules, Network, Route, Trained, Weights
from trainables.lifelong.tokens import Tokeniser
from trainables.training.tensors import padded
from trialtree import Blob, device

INITIAL_STD = 0.02
SITES = ("attn", "mlp")
TOKEN = "token."
"""Before the name of an added token, among fine-tuned weights."""


def fuse(outputs: Sequence[Tensor], coefficients: Tensor) -> Tensor:
    """Eq. 2 and eq. 5: the modules' outputs, weighted by the softmax of their coefficients."""
    weights = coefficients.softmax(0)
    return sum(
        (w * h for w, h in zip(weights[1:], outputs[1:], strict=True)), weights[0] * outputs[0]
    )


def fuse_at_once(hidden: Tensor, adapters: Sequence[Any], coefficients: Tensor | None) -> Tensor:
    """`fuse` of the adapters' outputs, in two matrix products however many adapters there are.

    Side by side they are one wider adapter. The weights add up to 1, so the residual is as it was.
    """
    linear = nn.functional.linear
    downs, ups = [a.adapter_down[0] for a in adapters], [a.adapter_up for a in adapters]
    if coefficients is None:
        down, down_bias, up, up_bias = downs[0].weight, downs[0].bias, ups[0].weight, ups[0].bias
    else:
        weights = coefficients.softmax(0)[:, None]
        down, down_bias = torch.cat([d.weight for d in downs]), torch.cat([d.bias for d in downs])
        up = (torch.stack([u.weight for u in ups], 1) * weights).flatten(1)
        up_bias = (torch.stack([u.bias for u in ups]) * weights).sum(0)
    return hidden + linear(adapters[0].non_linearity(linear(hidden, down, down_bias)), up, up_bias)


class RoutedGPT2(nn.Module):
    """A module on a route but not in `modules` is made new. All starts frozen, except that with
    `whole` the backbone and the added tokens train.

    The added tokens start with random embeddings. `__ans__` can be generated, but a task's token
    is only ever read. So it has no logit, and no task depends on which others exist.
    """

    def __init__(
        self, network: Network, modules: Modules, routes: Sequence[Route], *, whole: bool = False
    ) -> None:
        super().__init__()
        self.network = network
        self.routes = {route.task: route for route in routes}
        self.tokeniser = Tokeniser(network.words, network.format)
        self.gpt2 = backbone.copy_of(network.backbone, writable=whole or bool(network.finetuned))
        self.positions: int = self.gpt2.config.n_positions

        table = self.gpt2.wte.weight.detach()
        self.ans = len(table)
        self.task_token = {task: self.ans + 1 + i for i, task in enumerate(self.routes)}
        self._added = [TOKEN + name for name in ("__ans__", *self.routes)]
        self._tokens = {n: _new_token(n.removeprefix(TOKEN), table, network) for n in self._added}
        if network.finetuned:
            weights = network.finetuned.load()
            self._tokens |= {n: weights.pop(n) for n in list(weights) if n.startswith(TOKEN)}
            self.gpt2.load_state_dict(weights)
        added = torch.stack([self._tokens[name] for name in self._added])
        self.gpt2.wte = nn.Embedding.from_pretrained(torch.cat([table, added]))

        names = sorted({name for route in routes for name in route.modules})
        self.pool = nn.ModuleDict(
            {name: _module(name, modules, table.shape[1], network) for name in names}
        )
        self.coefficients = nn.ParameterDict(
            {
                f"{route.task}@{index}": nn.Parameter(torch.tensor(list(layer.values())))
                for route in routes
                for index, layer in enumerate(route.layers)
                if len(layer) > 1
            }
        )
        self._mixers = [{site: Mixer(self.coefficients) for site in SITES} for _ in self.gpt2.h]
        for block, mixers in zip(self.gpt2.h, self._mixers, strict=True):
            for site, mixer in mixers.items():
                getattr(block, site).register_forward_hook(mixer)
        self._following: tuple[str, bool] | None = None
        self.device = torch.device(device())
        self.requires_grad_(False).to(self.device).eval()
        self.gpt2.requires_grad_(whole)

        self._head: Tensor | None = None
        if network.precision == "bf16" and not whole:
            # Autocast would convert these frozen matrices again in every forward pass.
            self._head = self.gpt2.wte.weight.detach()[: self.ans + 1].bfloat16()
            for layer in self.gpt2.modules():
                if isinstance(layer, Conv1D):
                    layer.bfloat16()

    def forward(self, task: str, ids: Tensor, **options: Any) -> Tensor:
        """The hidden states after the last layer norm, along the route of `task`.

        `options` are those of `GPT2Model`. Without any, padding must be on the right.
        """
        self.follow(task)
        if options:
            hidden: Tensor = self.gpt2(ids, **options).last_hidden_state
            return hidden
        # GPT2Model would read a mask back from the GPU, only to find that attention is causal.
        hidden = self.gpt2.drop(self.embedded(ids))
        for block in self.gpt2.h:
            hidden = block(hidden)[0]
        hidden = self.gpt2.ln_f(hidden)
        return hidden

    def embedded(self, ids: Tensor) -> Tensor:
        places = torch.arange(ids.shape[1], device=ids.device)
        embedded: Tensor = self.gpt2.wte(ids) + self.gpt2.wpe(places[None])
        return embedded

    @property
    def head(self) -> Tensor:
        """The output layer's matrix."""
        return self.gpt2.wte.weight[: self.ans + 1] if self._head is None else self._head

    @property
    def untrained(self) -> bool:
        """Whether this is the backbone as it was pretrained, with no module and no fine-tuning."""
        return not (self.pool or self.network.finetuned)

    def logits(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden, self.head).float()

    def prefix(self, task: str) -> list[int]:
        """What precedes a prompt when the task is to be solved."""
        return [self.task_token[task]] if self.network.format.single_pass else []

    def padded(self, rows: Sequence[Sequence[int]], fill: int, *, left: bool = False) -> Tensor:
        return padded(rows, fill, self.device, left=left)

    def coefficients_of(self, task: str) -> list[nn.Parameter]:
        return [p for name, p in self.coefficients.items() if name.rpartition("@")[0] == task]

    def unfreeze(self, task: str, modules: Iterable[str]) -> None:
        """Let the coefficients of `task` and these modules train."""
        for coefficients in self.coefficients_of(task):
            coefficients.requires_grad_(True)
        for name in modules:
            self.pool[name].requires_grad_(True)

    def trained(self, task: str, modules: Iterable[str]) -> Trained:
        layers = [
            dict(zip(layer, self.coefficients[f"{task}@{index}"].tolist(), strict=True))
            if len(layer) > 1
            else layer
            for index, layer in enumerate(self.routes[task].layers)
        ]
        weights = {name: Blob(self.pool[name].state_dict()) for name in sorted(modules)}
        return Trained(Route(task, tuple(layers)), weights)

    def finetuned(self) -> Weights:
        """The backbone and every added token, also those of tasks that this model left out."""
        weights = self.gpt2.state_dict()
        table = weights["wte.weight"]
        tokens = self._tokens | dict(zip(self._added, table[self.ans :], strict=True))
        return Blob(weights | {"wte.weight": table[: self.ans]} | tokens)

    def follow(self, task: str, *, at_once: bool = False) -> list[dict[str, "Mixer"]]:
        """Each layer's mixers by site, set to the route of `task`."""
        at_once |= self.device.type == "cuda"
        if (task, at_once) != self._following:
            for index, layer in enumerate(self.routes[task].layers):
                for site, mixer in self._mixers[index].items():
                    mixer.adapters = [self.pool[name].get_submodule(site) for name in layer]
                    mixer.name, mixer.at_once = f"{task}@{index}", at_once
            self._following = task, at_once
        return self._mixers


class Mixer:
    """A hook on the output of an attention or feed-forward block, before the residual sum."""

    def __init__(self, coefficients: nn.ParameterDict) -> None:
        self.adapters: list[nn.Module] = []
        self.at_once = False
        # Looked up in each call, as a CUDA graph is recorded on stand-ins for the parameters.
        self.coefficients, self.name = coefficients, ""

    def __call__(self, block: nn.Module, inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return self.mix(output[0]), *output[1:]
        return self.mix(output)

    def mix(self, hidden: Tensor) -> Tensor:
        if not self.adapters:
            return hidden
        coefficients = self.coefficients.get(self.name)
        if self.at_once:
            return fuse_at_once(hidden, self.adapters, coefficients)
        outputs: list[Tensor] = [a(hidden, residual_input=hidden)[0] for a in self.adapters]
        return outputs[0] if coefficients is None else fuse(outputs, coefficients)


def _new_token(name: str, table: Tensor, network: Network) -> Tensor:
    generator = torch.Generator().manual_seed(derive(network.seed, "token", name))
    noise = torch.randn(table.shape[1], generator=generator)
    if network.new_tokens == "random":
        return INITIAL_STD * noise
    some = table[:: len(table) // 2048 + 1]
    return some.mean(0) + some.std(0) * noise


def _module(name: str, stored: Modules, width: int, network: Network) -> nn.Module:
    config = DoubleSeqBnConfig(reduction_factor=network.reduction_factor)
    size = width // network.reduction_factor
    module = nn.ModuleDict({site: Adapter(name, width, size, config) for site in SITES})
    if name in stored:
        module.load_state_dict(stored[name].load())
        return module
    generator = torch.Generator().manual_seed(derive(network.seed, "module", name))
    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=INITIAL_STD, generator=generator)
    return module
