"""The ban on repeated n-grams for a GPU. transformers' own fetches each beam to the host."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class NoRepeats:
    """A logits processor that equals `no_repeat_ngram_size`."""

    size: int
    longest: int
    """The length of a full sequence. Its last token is forced, and so is never banned."""

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        length = ids.shape[1]
        if length < self.size or length == self.longest - 1:
            return scores
        ngrams = ids.unfold(1, self.size, 1)
        repeats = (ngrams[..., :-1] == ids[:, None, length - self.size + 1 :]).all(-1)
        ceilings = scores.new_full(repeats.shape, math.inf).masked_fill(repeats, -math.inf)
        return scores.scatter_reduce(1, ngrams[..., -1], ceilings, "amin")
