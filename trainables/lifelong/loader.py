"""Runs an exported lifelong model with only torch and transformers. Every export includes it.

>>> load("folder").generate("task", "an input")  # doctest: +SKIP
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn.functional import linear, silu
from transformers import AutoModelForCausalLM, AutoTokenizer


class Prompts:
    """Builds a task's prompt from an input, and decodes the answer that a model generates."""

    def __init__(self, folder: str | Path) -> None:
        self.about = json.loads(Path(folder, "tasks.json").read_text())
        self.tokenizer = AutoTokenizer.from_pretrained(folder, split_special_tokens=True)

    def answer(self, gpt2: Any, task: str, context: str, question: str | None = None) -> str:
        """Return the answer of `gpt2` to `context`, with the trial's prompt format and decoding.

        `question` is required if the task's examples do not all ask the same one.
        """
        about, task_info = self.about, self.about["tasks"][task]
        if question is None:
            question = task_info["question"]
        if question is None:
            raise ValueError(f"{task} needs a question")
        encode, room = partial(self.tokenizer.encode, verbose=False), about["max_tokens"] - 3
        question_ids = encode(question, add_special_tokens=False)[:room]
        context_ids = encode(context, add_special_tokens=False)[: about["context_tokens"]]
        context_ids = context_ids[
            : max(room - task_info["reserved_tokens"] - len(question_ids), 0)
        ]
        ids = torch.tensor(
            [[*task_info["prefix"], *context_ids, *question_ids, about["ans"]]], device=gpt2.device
        )
        output = gpt2.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=min(task_info["answer_tokens"], about["max_tokens"] - 1 - ids.shape[1]),
            **({"do_sample": True, "top_k": about["top_k"]} if about["top_k"] > 1 else {}),
        )[0, ids.shape[1] :].tolist()
        kept = [i for i in output if i < about["ans"] and i != gpt2.config.eos_token_id]
        return " ".join(self.tokenizer.backend_tokenizer.decode(kept).split())


class Fused:
    """A GPT-2 whose layers mix their modules by the softmax of a task's coefficients (eq. 5)."""

    def __init__(self, folder: str | Path, device: str) -> None:
        self.prompts, path = Prompts(folder), Path(folder, "modules.safetensors")
        self.gpt2 = AutoModelForCausalLM.from_pretrained(folder).to(device)
        self.weights = load_file(path, device) if path.exists() else {}
        self.route: list[dict[str, float]] = [{}] * len(self.gpt2.transformer.h)
        for layer, block in enumerate(self.gpt2.transformer.h):
            for site in ("attn", "mlp"):
                getattr(block, site).register_forward_hook(partial(self._mix, layer, site))

    def generate(self, task: str, context: str, question: str | None = None) -> str:
        """Return the answer to `context`, generated along the route of `task`."""
        self.route = self.prompts.about["tasks"][task]["route"]
        return self.prompts.answer(self.gpt2, task, context, question)

    def _mix(self, layer: int, site: str, block: Any, inputs: Any, output: Any) -> Any:
        if not (modules := self.route[layer]):
            return output
        hidden = output[0] if site == "attn" else output
        shares = torch.tensor(list(modules.values())).softmax(0)
        outputs = (self._adapt(f"{name}.{site}", hidden) for name in modules)
        mixed = sum(share * adapted for share, adapted in zip(shares, outputs, strict=True))
        return (mixed, *output[1:]) if site == "attn" else mixed

    def _adapt(self, name: str, hidden: torch.Tensor) -> torch.Tensor:
        down, up = (
            [self.weights[f"{name}.{part}.{kind}"] for kind in ("weight", "bias")]
            for part in ("adapter_down.0", "adapter_up")
        )
        return hidden + linear(silu(linear(hidden, *down)), *up)


def load(folder: str | Path, device: str = "cpu") -> Fused:
    """Load the exported model in `folder` onto `device`."""
    return Fused(folder, device)
