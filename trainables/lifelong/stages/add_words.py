"""The stage that extends the tiny model's vocabulary for a user's own tasks."""

from trainables.lifelong.network import Tiny
from trialtree import Blob, stage


@stage
def add_words(model: Tiny, words: tuple[str, ...]) -> Tiny:
    """Return `model` with `words` added to its vocabulary.

    The new embeddings are drawn with the mean and standard deviation of the existing ones.
    """
    import torch

    weights = model.weights.load()
    table = weights["wte.weight"]
    noise = torch.randn(len(words), table.shape[1], generator=torch.Generator().manual_seed(0))
    weights["wte.weight"] = torch.cat([table, table.mean(0) + table.std(0) * noise])
    vocabulary = model.vocabulary + words
    return Tiny(model.config | {"vocab_size": len(vocabulary)}, vocabulary, Blob(weights))
