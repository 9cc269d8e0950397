"""Pseudo samples: the model's own imitations of an old task's data (§4.3)."""

from dataclasses import dataclass

from trainables.common.seeds import derive
from trainables.lifelong.network import Modules, Network, Route
from trialtree import Blob, stage


@dataclass(frozen=True)
class Pseudo:
    """The pseudo samples generated for one old task."""

    samples: Blob[list[list[list[int]]]]
    """The token ids of the prompt and the answer of each well-formed sample."""
    kept: int
    """The number of well-formed samples."""
    texts: Blob[str]
    """All generated samples as readable text, one per line."""


@stage(on="device")
def imitate(
    network: Network, modules: Modules, route: Route, new_task: str, count: int, top_k: int
) -> Pseudo:
    """Sample `count` sequences from the task token, and keep those with exactly one `__ans__`.

    The random draws depend on `new_task`, so that each later task replays other samples.
    """
    from trainables.lifelong.decoding import generate
    from trainables.lifelong.model import RoutedModel

    model = RoutedModel(network, modules, [route])
    sequences = generate(
        model,
        route.task,
        [[*model.tokeniser.start, model.task_token[route.task]]] * count,
        max_new_tokens=network.format.max_tokens,
        top_k=top_k,
        seed=derive(network.seed, "imitate", route.task, new_task),
    )
    pieces = [split_at(model.ans, sequence) for sequence in sequences]
    samples = [parts for parts in pieces if len(parts) == 2]
    texts = [" __ans__ ".join(map(model.tokeniser.decode, parts)) for parts in pieces]
    lines = "".join(" ".join(text.split()) + "\n" for text in texts)
    return Pseudo(Blob(samples), len(samples), Blob(lines))


def split_at(separator: int, tokens: list[int]) -> list[list[int]]:
    """Split `tokens` at every `separator`, as `str.split` does."""
    parts: list[list[int]] = [[]]
    for token in tokens:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
