"""Parsed splits, cached under the home as memory-mapped `datasets.Dataset` objects."""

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
    """Parse a split with `read`, or load it from the cache if it was parsed before.

    This uses `Dataset.from_generator`, because `load_dataset` reports even local loads to the
    Hugging Face Hub.
    """
    import datasets

    def rows() -> Iterator[dict[str, Any]]:
        empty = True
        for example in read(paths, split):
            empty = False
            yield {**example, "meta": json.dumps(example["meta"])}
        if empty:
            raise InputError(f"{paths[0]} has no rows.")

    text = datasets.Value("string")
    features = {"context": text, "question": text, "answers": datasets.List(text), "meta": text}
    identity = [_code_hash(), read.__module__, read.__name__, split, *map(files.sha256, paths)]
    cache_dir = setup.home / "cache" / "datasets"
    bars_enabled = not datasets.are_progress_bars_disabled()
    if bars_enabled:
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
        raise InputError(f"Cannot cache parsed data in {cache_dir}: {error}.") from None
    finally:
        if bars_enabled:
            datasets.enable_progress_bars()


def examples(data: "Dataset", indices: Sequence[int]) -> list[Example]:
    """Return the rows of `data` at the given indices as examples."""
    columns = data[list(indices)]
    return [
        Example(context=context, question=question, answers=answers, meta=json.loads(meta))
        for context, question, answers, meta in zip(
            *(columns[name] for name in ("context", "question", "answers", "meta")), strict=True
        )
    ]


@cache
def _code_hash() -> str:
    """Hash the code that makes the rows, so that editing a reader invalidates the cache."""
    folder = Path(__file__).parent
    helpers = [folder.parent / "common/examples.py", folder.parent / "metrics/sql.py"]
    sources = [*sorted(folder.glob("*.py")), *helpers]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
