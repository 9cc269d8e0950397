"""Examples as token ids: context, question, `__ans__`, answer, end."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers

from trainables.common.examples import Example
from trainables.common.pretrained import Pretrained
from trainables.lifelong.network import Format

END = "<|endoftext|>"
UNKNOWN = "<unk>"
"""In the tiny model's vocabulary once a user's task has added words to it."""
SPECIAL_TOKENS = 3
"""The task token, `__ans__` and the end token."""


class Sample(NamedTuple):
    prompt: list[int]
    """The context and the question."""
    answer: list[int]


class Tokeniser:
    def __init__(self, words: Pretrained | Sequence[str], form: Format) -> None:
        self.format = form
        self._inner = _pretrained(words) if isinstance(words, Pretrained) else word_level(words)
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

    def answer_lengths(self, rows: Sequence[Example]) -> tuple[int, int]:
        """At test time: the longest answer allowed, and the room kept free for it.

        As in ACM, no answer is longer than the longest row's references together. But one very
        long summary must not take the room of every article.
        """
        longest = max(len(self.encode(" ".join(row["answers"]))) for row in rows)
        return longest, min(longest, self.format.max_tokens // 4)

    def count_cut(self, rows: Sequence[Example], *, training: bool) -> int:
        """The rows that lose tokens."""
        _, reserve = self.answer_lengths(rows)

        def is_cut(row: Example) -> bool:
            texts = [row["context"], row["question"], *row["answers"][:training]]
            kept = self.sample(row) if training else [self.prompt(row, reserve)]
            return sum(map(len, kept)) < sum(len(self.encode(text)) for text in texts)

        return sum(map(is_cut, rows))


def word_level(vocabulary: Sequence[str]) -> Tokenizer:
    ids = {word: index for index, word in enumerate(vocabulary)}
    tokeniser = Tokenizer(models.WordLevel(ids, unk_token=UNKNOWN))
    tokeniser.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokeniser


@cache
def _pretrained(model: Pretrained) -> Tokenizer:
    from transformers import GPT2TokenizerFast

    tokeniser = GPT2TokenizerFast.from_pretrained(Path(model.folder())).backend_tokenizer
    # A user's text that spells out the end token is still text.
    tokeniser.encode_special_tokens = True
    return tokeniser
