"""Keeps credentials out of the files that a step saves, as it does when it dumps its arguments.

A file of settings gets a stand-in, which is filled in again for the steps that read it. Other text
and pickles get as many asterisks as the credential has bytes, so that their offsets stay valid.
"""

import re

from trialtree.core import redaction, stand_ins
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".env")
MAX_BYTES = 16_000_000
_NO_RESULTS = re.compile(r"\.(ya?ml|toml|ini|cfg|env|sh|py|log)$|(args|config|params)\.json$")
"""The files that are also searched for credentials which trialtree was not given."""


def concealed(folder: Folder) -> Folder:
    """Return the folder without credentials."""
    known, changed = redaction.known_credentials(), {}
    for name in folder.names:
        is_searched = _NO_RESULTS.search(name) or redaction.is_key_file(name)
        if not (known or is_searched):
            continue
        data = old = _small(folder.blob(name))
        is_text = b"\0" not in data
        # torch.load checks no CRC. Other binary formats may, and would become unreadable.
        if is_text or data.startswith(b"\x80") or b"/data.pkl" in data[:300]:
            for variable, value in known.items():
                secret, stand_in = value.encode(), stand_ins.of(variable).encode()
                hidden = stand_in if name.endswith(SETTINGS) else b"*" * len(secret)
                data = data.replace(secret, hidden)
        if is_text and is_searched:
            for word in redaction.in_key_file(name, data.decode(errors="replace")):
                data = data.replace(word.encode(), b"***")
            data = redaction.masked_bytes(data)
        if data != old:
            changed[name] = Blob.of_bytes(data)
    return folder._replacing(changed)


def revealed(folder: Folder) -> Folder:
    """Return the folder with its stand-ins filled in, for a step's private copy."""
    changed = {}
    for name in (name for name in folder.names if name.endswith(SETTINGS)):
        text = _small(folder.blob(name)).decode(errors="surrogateescape")
        if (filled := stand_ins.reveal(text)) != text:
            changed[name] = Blob.of_bytes(filled.encode(errors="surrogateescape"))
    return folder._replacing(changed)


def _small(blob: Blob[bytes]) -> bytes:
    """Return a file's contents, or nothing if it is large."""
    data = b""
    for chunk in blob.chunks():
        if len(data := data + chunk) > MAX_BYTES:
            return b""
    return data
