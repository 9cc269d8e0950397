"""A GPT-2 whose layers mix Houlsby modules along a task's route."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from adapters import DoubleSeqBnConfig
from adapters.methods.modeling import Adapter
from torch import Tensor, nn
from transformers import GPT2Config, GPT2Model
from transformers.pytorch_utils import Conv1D

from trainables.lifelong.network import Modules, Network, Route, Tiny, Trained, Weights
from trainables.lifelong.tokens import Tokeniser
from trainables.seeds import derive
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
        self.gpt2 = _backbone(network)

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
        self._mixers = [{site: _Mixer() for site in SITES} for _ in self.gpt2.h]
        for block, mixers in zip(self.gpt2.h, self._mixers, strict=True):
            for site, mixer in mixers.items():
                getattr(block, site).register_forward_hook(mixer)
        self._task: str | None = None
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
        """The hidden states after the last layer norm, along the route of `task`."""
        if task != self._task:
            self._follow(self.routes[task])
        # Without a mask, transformers builds one in every call, in case sequences are packed.
        options = {"use_cache": False, "attention_mask": torch.ones_like(ids)} | options
        hidden: Tensor = self.gpt2(ids, **options).last_hidden_state
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        head = self.gpt2.wte.weight[: self.ans + 1] if self._head is None else self._head
        return nn.functional.linear(hidden, head).float()

    def prefix(self, task: str) -> list[int]:
        """What precedes a prompt when the task is to be solved."""
        return [self.task_token[task]] if self.network.format.single_pass else []

    def padded(self, rows: Sequence[Sequence[int]], fill: int, *, left: bool = False) -> Tensor:
        width = max(map(len, rows))
        pads = ([fill] * (width - len(row)) for row in rows)
        filled = [[*p, *r] if left else [*r, *p] for r, p in zip(rows, pads, strict=True)]
        return torch.tensor(filled, device=self.device)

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

    def _follow(self, route: Route) -> None:
        for index, (layer, mixers) in enumerate(zip(route.layers, self._mixers, strict=True)):
            for site, mixer in mixers.items():
                mixer.adapters = [self.pool[name].get_submodule(site) for name in layer]
                mixer.coefficients = self.coefficients.get(f"{route.task}@{index}")
        self._task = route.task


class _Mixer:
    """A hook on the output of an attention or feed-forward block, before the residual sum."""

    def __init__(self) -> None:
        self.adapters: list[nn.Module] = []
        self.coefficients: Tensor | None = None

    def __call__(self, block: nn.Module, inputs: Any, output: Any) -> Any:
        if not self.adapters:
            return output
        hidden = output[0] if isinstance(output, tuple) else output
        outputs = [adapter(hidden, residual_input=hidden)[0] for adapter in self.adapters]
        mixed = outputs[0] if self.coefficients is None else fuse(outputs, self.coefficients)
        return (mixed, *output[1:]) if isinstance(output, tuple) else mixed


def _backbone(network: Network) -> Any:
    backbone = network.backbone
    if isinstance(backbone, Tiny):
        model = GPT2Model(GPT2Config(**backbone.config))
        model.load_state_dict(backbone.weights.load())
    else:
        model = GPT2Model.from_pretrained(backbone.folder(), dtype=torch.float32)
    if model.config.activation_function == "gelu_new":
        for block in model.h:
            block.mlp.act = nn.GELU("tanh")  # The same function, in one kernel instead of seven.
    return model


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
