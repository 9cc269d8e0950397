"""A split as a `datasets.Dataset`: parsed once, cached under the home, and memory-mapped."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainables.common.examples import Example
from trainables.data import files
from trainables.data.corpus import Reader, Split
from trialtree import InputError, Setup

if TYPE_CHECKING:
    from datasets import Dataset


def dataset(read: Reader, paths: list[Path], split: Split, setup: Setup) -> "Dataset":
    """Built by `from_generator`, because `load_dataset` reports even local loads to the hub."""
    import datasets

    def rows() -> Iterator[dict[str, Any]]:
        empty = True
        for example in read(paths, split):
            empty = False
            yield {**example, "meta": json.dumps(example["meta"])}
        if empty:
            raise InputError(f"{paths[0]} holds no rows.")

    text = datasets.Value("string")
    features = {"context": text, "question": text, "answers": datasets.List(text), "meta": text}
    identity = [_code(), read.__module__, read.__name__, split, *map(files.sha256, paths)]
    cache_dir = setup.home / "cache" / "datasets"
    bars = not datasets.are_progress_bars_disabled()
    if bars:
        datasets.disable_progress_bars()
    try:
        return datasets.Dataset.from_generator(
            rows,
            features=datasets.Features(features),
            cache_dir=str(cache_dir),
            fingerprint=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32],
        )
    except datasets.exceptions.DatasetGenerationError as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        if isinstance(error.__cause__, OSError | UnicodeError):
            raise InputError(f"Cannot load {paths[0]}: {error.__cause__}.") from None
        raise
    except OSError as error:
        raise InputError(f"Cannot keep parsed data in {cache_dir}: {error}.") from None
    finally:
        if bars:
            datasets.enable_progress_bars()


def examples(data: "Dataset", indices: Sequence[int]) -> list[Example]:
    columns = data[list(indices)]
    return [
        Example(context=context, question=question, answers=answers, meta=json.loads(meta))
        for context, question, answers, meta in zip(
            *(columns[name] for name in ("context", "question", "answers", "meta")), strict=True
        )
    ]


@cache
def _code() -> str:
    """Part of the cache's key, so that an edited reader never meets the old one's rows."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
