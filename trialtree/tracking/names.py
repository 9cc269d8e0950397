"""Turns the names of metrics and parameters into names that MLflow accepts."""

import re
from collections.abc import Iterable

from trialtree.values import codec

MAX_LENGTH = 250


def valid_name(key: str) -> str:
    """Return `key` as a valid MLflow name. Different keys may give the same name.

    MLflow rejects names such as `pass@1`, and any name that isn't a plain relative path.
    """
    parts = re.sub(r"[^\w/.\-: ]", "_", key).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:MAX_LENGTH]


class Names(dict[str, str]):
    """A distinct MLflow name for each key that is looked up.

    A key whose valid name is taken, as that of `acc [%]` is by `acc (%)`, gets a suffix.
    """

    def reserve(self, keys: Iterable[str]) -> None:
        """Name these keys now, starting with those that MLflow accepts as they are."""
        for key in sorted(keys, key=lambda key: (valid_name(key) != key, key)):
            self.setdefault(key, self[key])

    def __missing__(self, key: str) -> str:
        name = valid_name(key)
        if name in self.values():
            suffix = f"_{codec.digest(key)[:6]}"
            name = name[: MAX_LENGTH - len(suffix)] + suffix
        self[key] = name
        return name
