"""Examples as token ids: context, question, `__ans__`, answer, end."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers

from trainables.data.examples import Example
from trainables.lifelong.network import Format, Tiny
from trainables.pretrained import Pretrained

END = "<|endoftext|>"
SPECIAL_TOKENS = 3
"""The task token, `__ans__` and the end token."""


class Sample(NamedTuple):
    prompt: list[int]
    """The context and the question."""
    answer: list[int]


class Tokeniser:
    def __init__(self, backbone: Pretrained | Tiny, form: Format) -> None:
        self.format = form
        if isinstance(backbone, Tiny):
            self._inner = word_level(backbone.vocabulary)
        else:
            self._inner = _pretrained(backbone)
        self.end: int = self._inner.token_to_id(END)

    def encode(self, text: str) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """Ids beyond the backbone's own, such as a stray `__ans__`, are left out."""
        return str(self._inner.decode(list(ids))).strip()

    def context(self, row: Example) -> list[int]:
        longest = self.format.max_tokens - SPECIAL_TOKENS
        return self.encode(row["context"])[: self.format.context_tokens][:longest]

    def prompt(self, row: Example, reserve: int) -> list[int]:
        """Leaves room for an answer of `reserve` tokens by cutting the end of the context."""
        room = self.format.max_tokens - SPECIAL_TOKENS
        question = self.encode(row["question"])[:room]
        return self.context(row)[: max(room - reserve - len(question), 0)] + question

    def sample(self, row: Example) -> Sample:
        answer = self.encode(row["answers"][0])
        prompt = self.prompt(row, len(answer))
        return Sample(prompt, answer[: self.format.max_tokens - SPECIAL_TOKENS - len(prompt)])


def word_level(vocabulary: Sequence[str]) -> Tokenizer:
    ids = {word: index for index, word in enumerate(vocabulary)}
    tokeniser = Tokenizer(models.WordLevel(ids))
    tokeniser.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokeniser


@cache
def _pretrained(model: Pretrained) -> Tokenizer:
    from transformers import GPT2TokenizerFast

    tokeniser = GPT2TokenizerFast.from_pretrained(Path(model.folder())).backend_tokenizer
    # A user's text that spells out the end token is still text.
    tokeniser.encode_special_tokens = True
    return tokeniser
