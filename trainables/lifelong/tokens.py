"""Tokenisation of examples, in the order context, question, `__ans__`, answer, end token."""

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
"""The token for unknown words. The tiny model has it only once a user's task has added words."""
SPECIAL_TOKENS = 3
"""The number of special tokens in a sequence: the task token, `__ans__` and the end token."""


class Sample(NamedTuple):
    """The token ids of one training example."""

    prompt: list[int]
    """The context and the question."""
    answer: list[int]


class Tokeniser:
    """Converts examples to token ids, and truncates them to the limits of a `Format`."""

    def __init__(self, words: Pretrained | Sequence[str], form: Format) -> None:
        self.format = form
        self._inner = _pretrained(words) if isinstance(words, Pretrained) else word_level(words)
        self.end: int = self._inner.token_to_id(END)

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text`, without special tokens."""
        return list(self._inner.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of `ids`. Added tokens, such as a stray `__ans__`, are left out."""
        return str(self._inner.decode(list(ids))).strip()

    def context(self, row: Example) -> list[int]:
        """Return the token ids of the row's context, truncated to the format's limits."""
        longest = self.format.max_tokens - SPECIAL_TOKENS
        return self.encode(row["context"])[: self.format.context_tokens][:longest]

    def prompt(self, row: Example, reserve: int) -> list[int]:
        """Return the token ids of the row's context and question.

        The end of the context is truncated to leave room for an answer of `reserve` tokens.
        """
        room = self.format.max_tokens - SPECIAL_TOKENS
        question = self.encode(row["question"])[:room]
        return self.context(row)[: max(room - reserve - len(question), 0)] + question

    def sample(self, row: Example) -> Sample:
        """Return the row as a training sample. A long row loses the end of its context first."""
        answer = self.encode(row["answers"][0])
        prompt = self.prompt(row, len(answer))
        return Sample(prompt, answer[: self.format.max_tokens - SPECIAL_TOKENS - len(prompt)])

    def answer_lengths(self, rows: Sequence[Example]) -> tuple[int, int]:
        """Return the maximum answer length at test time, and the room to reserve for an answer.

        As in ACM, the maximum is the greatest length of any row's references joined together. At
        most a quarter of `max_tokens` is reserved, so that one very long summary does not truncate
        every article.
        """
        longest = max(len(self.encode(" ".join(row["answers"]))) for row in rows)
        return longest, min(longest, self.format.max_tokens // 4)

    def count_cut(self, rows: Sequence[Example], *, training: bool) -> int:
        """Return the number of rows that lose tokens to truncation."""
        _, reserve = self.answer_lengths(rows)

        def is_cut(row: Example) -> bool:
            texts = [row["context"], row["question"]]
            if training:
                texts.append(row["answers"][0])
            kept = self.sample(row) if training else [self.prompt(row, reserve)]
            return sum(map(len, kept)) < sum(len(self.encode(text)) for text in texts)

        return sum(map(is_cut, rows))


def word_level(vocabulary: Sequence[str]) -> Tokenizer:
    """Return a tokeniser that splits at whitespace and has one token per word of `vocabulary`."""
    ids = {word: index for index, word in enumerate(vocabulary)}
    tokeniser = Tokenizer(models.WordLevel(ids, unk_token=UNKNOWN))
    tokeniser.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokeniser


@cache
def _pretrained(model: Pretrained) -> Tokenizer:
    from transformers import GPT2TokenizerFast

    tokeniser = GPT2TokenizerFast.from_pretrained(Path(model.folder())).backend_tokenizer
    # If a user's text contains the end token's spelling, encode it as ordinary text.
    tokeniser.encode_special_tokens = True
    return tokeniser
