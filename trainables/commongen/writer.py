"""BART, T5 and GPT-2 behind one interface: a loss on text pairs, and decoding."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor

from trainables.commongen import bart, neurologic, tiny
from trainables.commongen.backbone import Backbone, Tiny
from trainables.commongen.inflections import inflections
from trainables.commongen.repeats import NoRepeats
from trainables.commongen.settings import Decoding
from trainables.training.config import Precision
from trainables.training.cuda_graphs import LossGraphs
from trainables.training.head import keep_in_fp32
from trainables.training.loop import autocast
from trainables.training.tensors import IGNORED, padded
from trialtree import Blob, device, log_progress

Pair = tuple[list[int], list[int]]
"""The token ids of an input and of its target sentence."""


class Writer:
    """A model and its tokeniser. GPT-2 reads `input =` and continues with the sentence."""

    def __init__(self, backbone: Backbone, weights: Blob[dict[str, Tensor]] | None = None) -> None:
        self.tokenizer, self.model = _build(backbone)
        if weights is not None:
            stored = weights.load()
            with torch.no_grad():
                for name, parameter in self.model.named_parameters():
                    parameter.copy_(stored.pop(name))
        self.model.to(device()).eval()
        keep_in_fp32(self.model.get_output_embeddings())
        self.causal = not self.model.config.is_encoder_decoder
        self.eos = self.tokenizer.eos_token_id
        self.pad = self.eos if self.causal else self.tokenizer.pad_token_id

    def weights(self) -> dict[str, Tensor]:
        """Return a copy of the weights on the CPU. Tied weights appear once."""
        return {n: p.detach().to("cpu", copy=True) for n, p in self.model.named_parameters()}

    def encode_sources(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """Tokenise inputs to at most `limit` tokens each, including GPT-2's final ` =`."""
        if not self.causal:
            return self._encode(texts, limit)
        separator = self.tokenizer(" =")["input_ids"]
        return [ids + separator for ids in self._encode(texts, limit - len(separator))]

    def encode_targets(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """Tokenise sentences to at most `limit` tokens each, always keeping the end token."""
        if not self.causal:
            return self._encode(texts, limit)
        return [[*ids, self.eos] for ids in self._encode([f" {t}" for t in texts], limit - 1)]

    def summed_loss(
        self,
        pairs: Sequence[Pair],
        graphs: LossGraphs | None = None,
        pack: bool = False,
        plain: bool = False,
    ) -> Tensor:
        """Return the negative log-likelihood of the targets, summed over their tokens.

        This is equation 1 before its division. With `plain`, BART takes no fast path.
        """
        fast = not plain and (pack or self.model.device.type == "cuda")
        if fast and bart.is_plain_bart(self.model):
            return bart.summed_loss(self.model, pairs, graphs, pack)
        if self.causal:
            inputs = self._inputs([source + target[:-1] for source, target in pairs])
            labels = self._padded([[IGNORED] * (len(s) - 1) + t for s, t in pairs], IGNORED)
        else:
            inputs = self._inputs([source for source, _ in pairs])
            labels = self._padded([target for _, target in pairs], IGNORED)
            inputs["decoder_input_ids"] = self.model.prepare_decoder_input_ids_from_labels(labels)
        logits = self.model(**inputs, use_cache=False).logits
        return torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORED, reduction="sum"
        )

    @torch.no_grad()
    def write(
        self,
        sources: Sequence[list[int]],
        decoding: Decoding,
        precision: Precision,
        concepts: Sequence[Sequence[str]] = (),
    ) -> list[str]:
        """Return the best sentence for each source, with its whitespace collapsed to one line.

        NeuroLogic needs each source's `concepts`.
        """
        self.model.eval()
        if logic := decoding.neurologic:
            # NeuroLogic keeps its own beams, and takes only the bans from transformers.
            limits = {"beams": 1, "min_tokens": logic.min_tokens, "max_tokens": logic.max_tokens}
            decoding = decoding.model_copy(update=limits)
        # The config is replaced, not passed, because `generate` would fill in a passed config
        # with the checkpoint's settings.
        self.model.generation_config = self.generation_config(decoding)
        texts: list[str] = []
        with autocast(self.model.device, precision):
            for start in range(0, len(sources), decoding.batch_size):
                log_progress(start / len(sources))
                rows = slice(start, start + decoding.batch_size)
                texts += self.tokenizer.batch_decode(
                    self._generate(sources[rows], concepts[rows], decoding),
                    skip_special_tokens=True,
                    clean_up_tokenization_spaces=False,
                )
        return [" ".join(text.split()) for text in texts]

    def clause(self, concept: str) -> neurologic.Clause:
        """Return the tokens of the concept's inflections, within a sentence and at its start."""
        words = list(inflections(concept))
        within = self.tokenizer([f" {word}" for word in words], add_special_tokens=False)
        first = [ids[:-1] for ids in self.encode_targets(words, 64)]
        forms = [*within["input_ids"], *first]
        return frozenset(tuple(ids) for ids in forms if self.tokenizer.unk_token_id not in ids)

    def generation_config(self, decoding: Decoding) -> Any:
        """Return the `GenerationConfig` for these decoding settings."""
        config = self.model.config
        beam_options = {
            "length_penalty": decoding.length_penalty,
            "early_stopping": decoding.early_stopping,
        }
        return transformers.GenerationConfig(
            do_sample=False,
            num_beams=decoding.beams,
            min_new_tokens=decoding.min_tokens,
            max_new_tokens=decoding.max_tokens,
            no_repeat_ngram_size=decoding.no_repeat_ngram,
            repetition_penalty=1.0,
            pad_token_id=self.pad,
            eos_token_id=self.eos,
            decoder_start_token_id=config.decoder_start_token_id,
            # BART's targets begin with <s>, and BART-large decodes badly unless it is forced.
            forced_bos_token_id=config.bos_token_id if config.model_type == "bart" else None,
            forced_eos_token_id=self.eos,
            **(beam_options if decoding.beams > 1 else {}),
        )

    def _generate(
        self, sources: Sequence[list[int]], concepts: Sequence[Sequence[str]], decoding: Decoding
    ) -> Any:
        """Return the tokens of the best sentence for each source of a batch."""
        inputs = self._inputs(sources, self.causal)
        generate = partial(
            self.model.generate, **inputs, **self._no_repeat_options(decoding, inputs)
        )
        if decoding.neurologic is None:
            return generate()[:, inputs["input_ids"].shape[1] if self.causal else 0 :]
        stops = self.tokenizer([".", " ."], add_special_tokens=False)["input_ids"]
        search = partial(
            neurologic.search,
            clauses=[[self.clause(concept) for concept in own] for own in concepts],
            ends={ids[-1] for ids in stops} - {self.tokenizer.unk_token_id} | {self.eos},
            settings=decoding.neurologic,
        )
        return generate(custom_generate=search)

    def _no_repeat_options(self, decoding: Decoding, inputs: dict[str, Tensor]) -> dict[str, Any]:
        """Return the `generate` options that ban repeated n-grams without leaving the GPU."""
        if self.model.device.type != "cuda" or not decoding.no_repeat_ngram:
            return {}
        prefix_length = inputs["input_ids"].shape[1] if self.causal else 1
        ban = NoRepeats(decoding.no_repeat_ngram, prefix_length + decoding.max_tokens)
        return {"no_repeat_ngram_size": 0, "logits_processor": [ban]}

    def _encode(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        return self.tokenizer(list(texts), truncation=True, max_length=limit)["input_ids"]

    def _inputs(self, rows: Sequence[list[int]], left: bool = False) -> dict[str, Tensor]:
        return {
            "input_ids": self._padded(rows, self.pad, left),
            "attention_mask": self._padded([[1] * len(row) for row in rows], 0, left),
        }

    def _padded(self, rows: Sequence[list[int]], value: int, left: bool = False) -> Tensor:
        return padded(rows, value, self.model.device, left=left)


def _build(backbone: Backbone) -> tuple[Any, Any]:
    if isinstance(backbone, Tiny):
        tokenizer = tiny.tokenizer(backbone)
        return tokenizer, tiny.model(backbone, len(tokenizer))
    folder = backbone.folder()
    seq2seq = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    auto = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    return (
        transformers.AutoTokenizer.from_pretrained(folder),
        auto.from_pretrained(folder, dtype=torch.float32),
    )
