"""A ban on repeated n-grams that stays on the GPU.

The one in transformers copies every beam to the host.
"""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class NoRepeats:
    """A logits processor that is equivalent to `no_repeat_ngram_size`."""

    size: int
    longest: int
    """The maximum length of a sequence. Its last token is forced, so it is never banned."""

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        """Return `scores` with -inf for each token that would repeat an n-gram."""
        length = ids.shape[1]
        if length < self.size or length == self.longest - 1:
            return scores
        ngrams = ids.unfold(1, self.size, 1)
        repeats = (ngrams[..., :-1] == ids[:, None, length - self.size + 1 :]).all(-1)
        ceilings = scores.new_full(repeats.shape, math.inf).masked_fill(repeats, -math.inf)
        return scores.scatter_reduce(1, ngrams[..., -1], ceilings, "amin")
