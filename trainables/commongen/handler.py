"""The CommonGen handler for `trialtree generate` and `trialtree export`."""

import warnings
from pathlib import Path
from random import Random

from trainables.commongen.backbone import Tiny
from trainables.commongen.final import Final, fixed_prompt
from trainables.commongen.masking import prompt
from trainables.commongen.stages.predict import predict
from trainables.commongen.writer import Writer
from trialtree import Blob, InputError

CARD = """\
# A CommonGen model

This model writes a sentence that uses the given concepts. `generation_config.json` holds the
trial's settings for beam search.

```python
from transformers import AutoTokenizer, {auto}

tokenizer = AutoTokenizer.from_pretrained(folder)
model = {auto}.from_pretrained(folder)
inputs = tokenizer({prompt!r}, return_tensors="pt")
output = model.generate(**inputs)[0]{cut}
print(tokenizer.decode(output, skip_special_tokens=True).strip())
```
"""


def generate(model: Final, inputs: list[str]) -> list[str]:
    """Return a sentence for each input, which lists concepts separated by spaces or commas."""
    sets = [text.replace(",", " ").split() for text in inputs]
    if isinstance(model.backbone, Tiny):
        known = model.backbone.words
        unknown = [word for concepts in sets for word in concepts if word not in known]
        if unknown:
            raise InputError(
                f"the demo's tiny model doesn't know '{unknown[0]}'. Its words: {' '.join(known)}"
            )
    prompts = Blob([fixed_prompt(concepts, model.masks, model.seed) for concepts in sets])
    return predict(
        model.backbone,
        model.weights,
        prompts,
        Blob(sets),
        model.source_tokens,
        model.decoding,
        model.precision,
    ).load()


def export(model: Final, folder: Path) -> None:
    """Save the model, its tokeniser and a README as a standard `transformers` folder."""
    writer = Writer(model.backbone, model.weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Moving the following attributes")
        writer.model.save_pretrained(folder)
    # This must come second, because saving the model moves the checkpoint's own decoding settings
    # from config.json to generation_config.json.
    writer.generation_config(model.decoding).save_pretrained(folder)
    tokenizer = writer.tokenizer
    settings = {
        "model_max_length": model.source_tokens,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        **({"pad_token": tokenizer.eos_token, "padding_side": "left"} if writer.causal else {}),
    }
    for name, value in settings.items():
        setattr(tokenizer, name, value)
    tokenizer.init_kwargs |= settings  # Only the settings in `init_kwargs` are saved.
    tokenizer.save_pretrained(folder)
    example = prompt(["ski", "mountain", "skier"], model.masks, Random(0))
    card = CARD.format(
        auto="AutoModelForCausalLM" if writer.causal else "AutoModelForSeq2SeqLM",
        prompt=f"{example} =" if writer.causal else example,
        cut='[inputs["input_ids"].shape[1] :]' if writer.causal else "",
    )
    (folder / "README.md").write_text(card)
