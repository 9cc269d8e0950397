"""A causal language model whose layers mix modules along a task's route."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import noop_context_fn

from trainables.common.seeds import derive
from trainables.lifelong import architecture, backbone
from trainables.lifelong.modules import INITIAL_STD, Houlsby, LowRank, Mixer
from trainables.lifelong.network import Modules, Network, Route, Trained, Weights
from trainables.lifelong.tokens import Tokeniser
from trainables.training.head import keep_in_fp32
from trainables.training.tensors import padded
from trialtree import Blob, device

TOKEN = "token."
"""The prefix of an added token's key in the fine-tuned weights."""
HALF_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}


class RoutedModel(nn.Module):
    """A model from `transformers`, with a pool of modules and a route through them for each task.

    A module that is on a route but not in `modules` is newly initialised. All parameters start
    frozen, except that `whole` makes the backbone and the added tokens trainable.

    The added tokens start with random embeddings. The model can generate `__ans__`, but it only
    ever reads task tokens. They therefore have no logit, so no task depends on which other tasks
    exist.
    """

    def __init__(
        self, network: Network, modules: Modules, routes: Sequence[Route], *, whole: bool = False
    ) -> None:
        super().__init__()
        self.network = network
        self.routes = {route.task: route for route in routes}
        self.tokeniser = Tokeniser(network.words, network.format)
        self.lm = backbone.load(network.backbone)
        self.backbone_size = sum(p.numel() for p in self.lm.parameters())
        self.ans = len(self.lm.get_input_embeddings().weight)
        self.task_token = {task: self.ans + 1 + i for i, task in enumerate(self.routes)}
        self._add_tokens(network.finetuned.load() if network.finetuned else {})
        keep_in_fp32(self.lm.get_output_embeddings())

        blocks, lora = architecture.blocks(self.lm), network.lora
        self.paths = [
            {site: f"{at}.{path}" for site, path in architecture.sites(block, lora).items()}
            for at, block in blocks.items()
        ]
        """For each layer, the path in `lm` of each site that a module adapts."""
        layer_of = {n: i for r in routes for i, layer in enumerate(r.layers) for n in layer}
        self.pool = nn.ModuleDict(
            {name: self._module(name, layer_of[name], modules) for name in sorted(layer_of)}
        )
        self.coefficients = nn.ParameterDict(
            {
                f"{route.task}@{index}": nn.Parameter(torch.tensor(list(layer.values())))
                for route in routes
                for index, layer in enumerate(route.layers)
                if len(layer) > 1 and not route.summed
            }
        )
        self._mixers = [{site: self._mixer(path) for site, path in p.items()} for p in self.paths]
        self._following = ("", False)
        self.is_gradient_checkpointing = False
        self.device = torch.device(device())
        self.requires_grad_(False).to(self.device).eval()
        self.lm.requires_grad_(whole)
        if network.precision in HALF_PRECISIONS and not whole:
            self._convert_frozen_matrices(HALF_PRECISIONS[network.precision])

    def forward(self, task: str, ids: Tensor, at: Any = None, **options: Any) -> Tensor:
        """Return the fp32 logits of the next token at each position, along the route of `task`.

        With `at`, an index into the rows and positions, only those logits are computed. `options`
        are passed to the backbone. If there are none, padding must be on the right.
        """
        self.follow(task)
        head = self.lm.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, h: h if at is None else h[0][at][None]):
            logits: Tensor = self.lm(ids, **options or _right_padded(ids)).logits
        return (logits if at is None else logits[0])[..., : self.ans + 1]

    def states(self, task: str, ids: Tensor) -> Tensor:
        """Return the final hidden states of right-padded `ids`, along the route of `task`."""
        self.follow(task)
        hidden: Tensor = self.lm.base_model(ids, **_right_padded(ids)).last_hidden_state
        return hidden

    @property
    def fast(self) -> bool:
        """Whether the fast paths of the package `gpt2` apply.

        They bypass the library's forward pass, which gradient checkpointing and ZeRO 3 hook into.
        They also compute gradients ahead of the backward pass, without fp16's loss scale.
        """
        partitioned = hasattr(self.lm.get_input_embeddings().weight, "ds_id")
        hooked = partitioned or self.is_gradient_checkpointing
        scaled = HALF_PRECISIONS.get(self.network.precision) == torch.float16
        return self.lm.config.model_type == "gpt2" and not (hooked or scaled)

    @property
    def untrained(self) -> bool:
        """Whether this is the backbone as it was pretrained, with no module and no fine-tuning."""
        return not (self.pool or self.network.finetuned)

    def prefix(self, task: str) -> list[int]:
        """Return the tokens before a prompt. They include the task token under `single_pass`."""
        token = [self.task_token[task]] if self.network.format.single_pass else []
        return self.tokeniser.start + token

    def padded(self, rows: Sequence[Sequence[int]], fill: int, *, left: bool = False) -> Tensor:
        """Return the rows as a padded matrix on the model's device."""
        return padded(rows, fill, self.device, left=left)

    def sites(self, task: str) -> list[dict[str, Any]]:
        """Return, for each site in each layer, what the modules on the task's route add there."""
        return [
            {name: self.pool[name].get_submodule(site) for name in layer}
            for layer, paths in zip(self.routes[task].layers, self.paths, strict=True)
            for site in paths
        ]

    def coefficients_of(self, task: str) -> list[nn.Parameter]:
        """Return the mixing coefficients of `task`, one vector per layer that fuses modules."""
        return [p for name, p in self.coefficients.items() if name.rpartition("@")[0] == task]

    def unfreeze(self, task: str, modules: Iterable[str]) -> None:
        """Make the coefficients of `task` and these modules trainable."""
        for coefficients in self.coefficients_of(task):
            coefficients.requires_grad_(True)
        for name in modules:
            self.pool[name].requires_grad_(True)

    def trained(self, task: str, modules: Iterable[str]) -> Trained:
        """Return the route of `task` with its current coefficients, and these modules' weights."""
        route = self.routes[task]
        layers = [
            dict(zip(layer, self.coefficients[f"{task}@{index}"].tolist(), strict=True))
            if f"{task}@{index}" in self.coefficients
            else layer
            for index, layer in enumerate(route.layers)
        ]
        weights = {name: Blob(self.pool[name].state_dict()) for name in sorted(modules)}
        return Trained(Route(task, tuple(layers), route.summed), weights)

    def weights(self) -> dict[str, nn.Parameter]:
        """Return the backbone's parameters, by the names under which they are stored."""
        prefix = f"{self.lm.base_model_prefix}."
        return {name.removeprefix(prefix): p for name, p in self.lm.named_parameters()}

    def finetuned(self) -> Weights:
        """Return the weights of the backbone and of all added tokens.

        This includes the stored tokens of earlier tasks that have no route in this model.
        """
        table = self.lm.get_input_embeddings().weight
        rows = {id(p): self.ans + 1 for p in self.lm.get_output_embeddings().parameters()}
        rows[id(table)] = self.ans
        weights = {n: p[: rows[id(p)]] if id(p) in rows else p for n, p in self.weights().items()}
        tokens = self._tokens | dict(zip(self._added, table[self.ans :], strict=True))
        return Blob({name: value.detach() for name, value in (weights | tokens).items()})

    def follow(self, task: str, *, at_once: bool = False) -> list[dict[str, Mixer]]:
        """Set the mixers to the route of `task`, and return each layer's mixers by site.

        With `at_once`, and in GPT-2 on a GPU, Houlsby adapters are mixed by `fuse_at_once`.
        """
        at_once |= self.device.type == "cuda" and self.fast
        self._set_mixers(task, at_once and self.network.lora is None)
        return self._mixers

    def gradient_checkpointing_enable(self, gradient_checkpointing_kwargs: dict[str, Any]) -> None:
        """Recompute the backbone's layers in the backward pass, as `transformers` does.

        A step may run several tasks before that pass, so each layer goes back to its own route.
        """

        @contextmanager
        def along(task: str, at_once: bool, context: Any) -> Iterator[None]:
            self._set_mixers(task, at_once)
            with context:
                yield

        def contexts() -> tuple[Any, Any]:
            first, again = gradient_checkpointing_kwargs.get("context_fn", noop_context_fn)()
            return first, along(*self._following, again)

        options = {"use_reentrant": False, "context_fn": contexts}
        self.lm.gradient_checkpointing_enable(gradient_checkpointing_kwargs | options)
        self.is_gradient_checkpointing = True

    def gradient_checkpointing_disable(self) -> None:
        """Keep the layers' activations again."""
        self.lm.gradient_checkpointing_disable()
        self.is_gradient_checkpointing = False

    def _set_mixers(self, task: str, at_once: bool) -> None:
        if (task, at_once) == self._following:
            return
        route = self.routes[task]
        for index, layer in enumerate(route.layers):
            for site, mixer in self._mixers[index].items():
                mixer.modules = [self.pool[name].get_submodule(site) for name in layer]
                mixer.name, mixer.summed, mixer.at_once = f"{task}@{index}", route.summed, at_once
        self._following = task, at_once

    def _mixer(self, path: str) -> Mixer:
        mixer = Mixer(self.coefficients, reads_input=self.network.lora is not None)
        self.lm.get_submodule(path).register_forward_hook(mixer)
        return mixer

    def _module(self, name: str, layer: int, stored: Modules) -> nn.Module:
        """Return the module `name`, with its stored weights or new ones seeded by its name."""
        network, module = self.network, nn.ModuleDict()
        generator = torch.Generator().manual_seed(derive(network.seed, "module", name))
        # Layers draw weights that are then replaced. Drawing those from the trial's generator
        # would make the stage depend on its state, and so be shared less.
        with torch.random.fork_rng([]):
            torch.set_rng_state(generator.get_state())
            for site, path in self.paths[layer].items():
                if network.lora:
                    inputs, outputs = architecture.features(self.lm.get_submodule(path))
                    module[site] = LowRank(inputs, outputs, network.lora, generator)
                else:
                    width = self.lm.config.get_text_config().hidden_size
                    module[site] = Houlsby(width, network.reduction_factor, generator)
        if name in stored:
            module.load_state_dict(stored[name].load())
        return module

    @torch.no_grad()
    def _add_tokens(self, finetuned: dict[str, Tensor]) -> None:
        """Extend the embeddings and the output layer, and then load any fine-tuned weights."""
        embeddings, head = self.lm.get_input_embeddings(), self.lm.get_output_embeddings()
        table, tied = embeddings.weight, head.weight is embeddings.weight
        names = ("__ans__", *self.routes)
        self._added = [TOKEN + name for name in names]
        self._tokens = {TOKEN + name: _new_token(name, table, self.network) for name in names}
        self._tokens |= {n: value for n, value in finetuned.items() if n.startswith(TOKEN)}
        added = torch.stack([self._tokens[name] for name in self._added])
        embeddings.weight = nn.Parameter(torch.cat([table, added]))
        if tied:
            head.weight = embeddings.weight
        else:
            rows = head.weight.new_zeros(len(names), head.weight.shape[1])
            rows[0] = _new_token("__ans__ output", head.weight, self.network)
            head.weight = nn.Parameter(torch.cat([head.weight, rows]))
        if head.bias is not None:
            head.bias = nn.Parameter(nn.functional.pad(head.bias, (0, len(names))))
        embeddings.num_embeddings = head.out_features = self.ans + len(names)
        self.lm.config.get_text_config().vocab_size = head.out_features
        weights = self.weights()
        for name, value in finetuned.items():
            if not name.startswith(TOKEN):  # The stored rows end before those of the task tokens.
                weights[name][tuple(map(slice, value.shape))] = value

    def _convert_frozen_matrices(self, dtype: torch.dtype) -> None:
        """Convert the inner linear layers once. Autocast would do so in every forward pass."""
        head = self.lm.get_output_embeddings()
        for layer in self.lm.modules():
            if isinstance(layer, architecture.LINEAR) and layer is not head:
                layer.to(dtype)


def _right_padded(ids: Tensor) -> dict[str, Any]:
    """Return the backbone's options for right padding, which causal attention hides by itself."""
    return {"attention_mask": torch.ones_like(ids), "use_cache": False}


def _new_token(name: str, table: Tensor, network: Network) -> Tensor:
    """Return an added token's initial row of `table`, which is seeded by the token's name."""
    generator = torch.Generator().manual_seed(derive(network.seed, "token", name))
    noise = torch.randn(table.shape[1], generator=generator)
    if network.new_tokens == "random":
        return INITIAL_STD * noise
    sampled = table[:: len(table) // 2048 + 1]
    return sampled.mean(0) + sampled.std(0) * noise
