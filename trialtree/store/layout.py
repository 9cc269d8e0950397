"""Tells the files that trialtree writes from a user's, which may lie in the same folders."""

import re

_ID, _UUID, _KEY = "[0-9a-f]{16}", "[0-9a-f]{32}", "[0-9a-f]{64}"
_NAMES = {
    "blobs": rf"../{_KEY}\.\w+",
    "collected": rf"{_KEY}\.\w+",
    "stages": rf"../{_KEY}\.json",
    "trials": rf"{_ID}/[0-9a-f]+\.json",
    "sweeps": rf"{_ID}\.json",
    "versions": r"[^/]+/\d+\.json",
    "tries": rf"{_ID}/\d+\.json",
    "checkpoints": rf"{_KEY}/\d+/\d+-\d+(\.json|/{_KEY}\.\w+)",
    "claims": r"(\w+-)?[0-9a-f]{16,}",
    "leases": rf"{_UUID}\.json",
    "drafts": rf"{_UUID}(\.tmp)?",
}
"""The form of the names in each folder whose files are listed, and then set aside or deleted."""


def is_foreign(path: str) -> bool:
    """Return whether the file at this path within a store is not one that trialtree wrote."""
    folder, _, name = path.partition("/")
    if folder == "damaged":
        time, _, original = name.partition("/")
        return not re.fullmatch(r"\d{19}", time) or is_foreign(original)
    return folder in _NAMES and not re.fullmatch(_NAMES[folder], name)
