"""A Hub data set's files. `datasets` finds them; its own readers would turn `007` into 7."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trainables.data import delimited, records
from trialtree import InputError, Setup


@dataclass(frozen=True)
class Fetched:
    files: dict[str, list[Path]]
    """By the name of the split."""
    labels: dict[str, list[str]]
    """The names of the classes in each column that numbers them, by `delimited.key`."""
    commit: str | None
    """None for a local folder."""


def fetch(
    name: str, subset: str | None, revision: str | None, splits: list[str], setup: Setup
) -> Fetched:
    """Download the splits' files, unless they are cached or too large. `name` may be a folder."""
    if re.search(r"[*?[]", name):
        raise InputError(f"{name} holds *, ? or [, which `datasets` takes for a pattern.")
    import datasets
    from datasets.utils.file_utils import xgetsize

    config = datasets.DownloadConfig(cache_dir=setup.home / "cache" / "hub", disable_tqdm=True)
    with _explained(name):
        builder = datasets.load_dataset_builder(
            name, subset, revision=revision, cache_dir=str(config.cache_dir)
        )
        known = {str(split): list(urls) for split, urls in builder.config.data_files.items()}
        for split in splits:
            if split not in known:
                raise InputError(f"{name} has no split {split!r}. There are: {', '.join(known)}.")
            size = 0
            for url in known[split]:
                size += xgetsize(url, config)
                records.check_size(f"The split {split} of {name}", size)
        manager = datasets.DownloadManager(download_config=config, record_checksums=False)
        files = {split: [Path(manager.download(url)) for url in known[split]] for split in splits}
    labels = {
        delimited.key(column): feature.names
        for column, feature in (builder.info.features or {}).items()
        if isinstance(feature, datasets.ClassLabel)
    }
    commit = re.match(r"hf://.*?@([0-9a-f]{40})/", known[splits[0]][0])
    return Fetched(files, labels, commit[1] if commit else None)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Also keeps `datasets` from calling any service but the Hub itself."""
    from datasets import config

    before = config.HF_UPDATE_DOWNLOAD_COUNTS, config.USE_PARQUET_EXPORT
    config.HF_UPDATE_DOWNLOAD_COUNTS = config.USE_PARQUET_EXPORT = False
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The Hub's client raises errors of many kinds.
        raise InputError(f"Cannot load the data set {name}: {error}") from error
    finally:
        config.HF_UPDATE_DOWNLOAD_COUNTS, config.USE_PARQUET_EXPORT = before
