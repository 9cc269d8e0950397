"""Pretrained models, which are downloaded before any trial starts and pinned to one revision."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trialtree import InputError

_SETTINGS_AND_TOKENISER = [
    "config.json",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "spiece.model",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
]
_WEIGHTS = ["model*.safetensors*", "pytorch_model*.bin*"]


@dataclass(frozen=True)
class Pretrained:
    """A model on the Hugging Face Hub or in a local folder.

    It identifies the exact weights, so it can be passed to a stage in their place.
    """

    name: str
    revision: str
    """The commit on the Hub, or the hash of the folder's files."""

    def folder(self) -> str:
        """Return the local folder to pass to `from_pretrained`.

        No server is contacted if the files are already cached.
        """
        return self.name if Path(self.name).is_absolute() else _snapshot(self.name, self.revision)


@cache
def resolve(name: str, revision: str | None = None) -> Pretrained:
    """Return the model `name`, which is a Hub id or a folder, and download it if necessary.

    Call this in a config's `prepare`. It raises `InputError` if the model is missing or
    incomplete.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        if not (path / "config.json").is_file() or not _has_weights(path):
            raise InputError(f"model folder {path} is missing config.json or the weights.")
        return Pretrained(str(path.resolve()), _folder_hash(path))
    if name.startswith(("/", ".", "~")):
        raise InputError(f"model folder {path} does not exist.")
    try:
        return Pretrained(name, Path(_snapshot(name, revision)).name)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"can't get the model '{name}' from the Hugging Face Hub: {reason}\n"
            "Check the name, or give the path of a folder that holds the model."
        ) from error


def cached(name: str, revision: str | None = None) -> str | None:
    """Return the cache folder of a Hub model, or None if it is not completely downloaded."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        folder = snapshot_download(name, revision=revision, local_files_only=True)
    except LocalEntryNotFoundError:
        return None
    tokeniser = any(Path(folder, file).exists() for file in ("tokenizer.json", "vocab.json"))
    return folder if tokeniser and _has_weights(Path(folder)) else None


def _snapshot(name: str, revision: str | None) -> str:
    """Return the cache folder of a Hub model, after downloading it if necessary."""
    from huggingface_hub import snapshot_download

    if folder := cached(name, revision):
        return folder
    for weights in _WEIGHTS:
        patterns = [*_SETTINGS_AND_TOKENISER, weights]
        folder = snapshot_download(name, revision=revision, allow_patterns=patterns)
        if _has_weights(Path(folder)):
            return folder
    raise OSError("it has no PyTorch weights")


def _has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WEIGHTS)


def _folder_hash(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted({p for g in _SETTINGS_AND_TOKENISER + _WEIGHTS for p in folder.glob(g)}):
        with path.open("rb") as file:
            total.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
