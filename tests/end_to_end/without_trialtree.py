"""Run exported models with trialtree made unimportable. Reads and prints JSON."""

import json
import re
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

sys.modules.update(trialtree=None, trainables=None)

import adapters  # noqa: E402
import transformers  # noqa: E402


def standard(folder, prompts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    causal = not transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForSeq2SeqLM
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    output = auto.from_pretrained(folder).generate(**inputs)
    written = output[:, inputs["input_ids"].shape[1] :] if causal else output
    return [text.strip() for text in tokenizer.batch_decode(written, skip_special_tokens=True)]


def fused(folder, task, contexts):
    from loader import load

    model = load(folder)
    return [model.generate(task, context) for context in contexts]


def adapter(folder, task, contexts):
    from loader import Prompts

    gpt2, prompts = transformers.AutoModelForCausalLM.from_pretrained(folder), Prompts(folder)
    adapters.init(gpt2)
    gpt2.load_adapter(f"{folder}/adapters/{task}", set_active=True)
    return [prompts.answer(gpt2.eval(), task, context) for context in contexts]


def readme(folder):
    with redirect_stdout(StringIO()) as printed:
        for code in re.findall(
            r"```python\n(.*?)```", Path(folder, "README.md").read_text(), re.S
        ):
            exec(code, {"folder": folder})
    return printed.getvalue().splitlines()


answers = {}
for name, (function, folder, *arguments) in json.load(sys.stdin).items():
    sys.path.insert(0, folder)
    answers[name] = globals()[function](folder, *arguments)
print(json.dumps(answers))
