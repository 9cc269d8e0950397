"""Exporting a lifelong model to a folder that can be used without trialtree."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainables.lifelong.final import Final, shared_question
from trainables.lifelong.network import Route, Tiny
from trainables.lifelong.tokens import END, word_level

CARD = """\
# A lifelong GPT-2

This model has learnt these tasks: {tasks}. Each task uses its own route through the modules.

```python
from loader import load  # In this folder. It needs torch and transformers.

model = load(folder)
print(model.generate({task!r}, {context!r}{question}))
```

| File | Contents |
|---|---|
| `config.json`, `model.safetensors` | GPT-2, with embeddings for `__ans__` and the task tokens |
| `tasks.json` | Each task's route and coefficients, question, tokens and lengths |
| `modules.safetensors` | The modules, if the method has any |
| `adapters/TASK/` | Each task that uses only one module per layer, in the `adapters` format |
"""

ADAPTER_CARD = """
You can also load a task under `adapters/` with the `adapters` library:

```python
import adapters
from loader import Prompts
from transformers import AutoModelForCausalLM

gpt2 = AutoModelForCausalLM.from_pretrained(folder)
adapters.init(gpt2)
gpt2.load_adapter(f"{{folder}}/adapters/{task}", set_active=True)
print(Prompts(folder).answer(gpt2.eval(), {task!r}, {context!r}{question}))
```
"""


def export(model: Final, folder: Path) -> None:
    """Write the model, its tokeniser, a standalone loader and a README to `folder`."""
    from safetensors.torch import save_file

    from trainables.lifelong.model import RoutedGPT2

    network = replace(model.network, precision="fp32")
    routed = RoutedGPT2(network, model.modules, list(model.routes.values()))
    gpt2 = _plain_gpt2(routed)
    gpt2.save_pretrained(folder)
    _tokenizer(model).save_pretrained(folder)
    if weights := routed.pool.state_dict():
        save_file(weights, folder / "modules.safetensors")
    tasks, calls = {}, {}
    for name, route in model.routes.items():
        rows = model.rows[name].load()
        longest, reserve = routed.tokeniser.answer_lengths(rows)
        question = shared_question(rows)
        tasks[name] = {
            "question": question,
            "prefix": routed.prefix(name),
            "answer_tokens": longest,
            "reserved_tokens": reserve,
            "route": route.layers,
        }
        question_argument = "" if question is not None else ', "A question?"'
        # The tiny model needs an example in its own vocabulary. Real data is never exported.
        example = rows[0]["context"] if isinstance(network.backbone, Tiny) else "An input"
        calls[name] = {"task": name, "context": example, "question": question_argument}
    about = {
        "ans": routed.ans,
        "max_tokens": network.format.max_tokens,
        "context_tokens": network.format.context_tokens,
        "top_k": model.top_k,
        "tasks": tasks,
    }
    (folder / "tasks.json").write_text(json.dumps(about, indent=2))
    shutil.copyfile(Path(__file__).with_name("loader.py"), folder / "loader.py")
    unfused = [r for r in model.routes.values() if all(len(layer) == 1 for layer in r.layers)]
    _save_adapters(gpt2, routed, unfused, folder / "adapters")
    card = CARD.format(tasks=", ".join(tasks), **next(iter(calls.values())))
    if unfused:
        card += ADAPTER_CARD.format(**calls[unfused[0].task])
    (folder / "README.md").write_text(card, encoding="utf-8")


def _plain_gpt2(routed: Any) -> Any:
    """Return the backbone and the added tokens as a standard `GPT2LMHeadModel`.

    Task tokens have no logit in training, so generation suppresses them. An untrained model also
    suppresses `__ans__`.
    """
    from transformers import GenerationConfig, GPT2Config, GPT2LMHeadModel

    end, size = routed.tokeniser.end, len(routed.gpt2.wte.weight)
    tokens = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    changes = {"vocab_size": size, "task_specific_params": None, "use_cache": True, **tokens}
    gpt2 = GPT2LMHeadModel(GPT2Config.from_dict(routed.gpt2.config.to_dict() | changes))
    gpt2.transformer.load_state_dict(routed.gpt2.state_dict())
    suppressed = sorted(routed.task_token.values())
    if routed.untrained:
        suppressed.insert(0, routed.ans)
    gpt2.generation_config = GenerationConfig(suppress_tokens=suppressed, **tokens)
    return gpt2


def _tokenizer(model: Final) -> Any:
    from transformers import GPT2TokenizerFast, PreTrainedTokenizerFast

    if isinstance(words := model.network.words, tuple):
        return PreTrainedTokenizerFast(tokenizer_object=word_level(words), eos_token=END)
    return GPT2TokenizerFast.from_pretrained(words.folder())


def _save_adapters(gpt2: Any, routed: Any, routes: list[Route], folder: Path) -> None:
    """Save each route, which must have one module per layer, in the `adapters` format."""
    if not routes:
        return
    import adapters

    adapters.init(gpt2)
    config = adapters.DoubleSeqBnConfig(reduction_factor=routed.network.reduction_factor)
    for route in routes:
        name = route.task
        gpt2.add_adapter(name, config)
        for block, [module] in zip(gpt2.transformer.h, route.layers, strict=True):
            for site, layer in (
                ("attn", block.attention_adapters),
                ("mlp", block.output_adapters),
            ):
                layer.adapters[name].load_state_dict(routed.pool[module][site].state_dict())
        (folder / name).mkdir(parents=True)
        gpt2.save_adapter(str(folder / name), name, with_head=False)
