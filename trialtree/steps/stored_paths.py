"""Keeps the paths that a step writes into its folder valid wherever the folder is copied.

A stored file has `/trialtree-steps/NAME` where the step wrote the path that `{NAME}` stood for.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".md")
"""The files that are parsed whole, so that no offset or length refers to a place in them."""
MAX_BYTES = 16_000_000
PROJECT = "-project"
"""The name in the stand-in for the working folder. No step can have it."""
_STAND_IN = b"/trialtree-steps/"
_REFERENCE = re.compile(re.escape(_STAND_IN) + rb"([\w-]+)")


def portable(folder: Folder, places: Iterable[tuple[Path, Path, str]]) -> tuple[Folder, set[str]]:
    """Return a step's folder with stand-ins for its paths, and the placeholders that it names.

    `places` has each rank's folder of placeholders, its working folder, and its mirror's root.
    """
    stand_ins: dict[bytes, bytes] = {}
    for work, project, root in places:
        own = {f"{work}/": _STAND_IN, f"{work.resolve()}/": _STAND_IN, root: b""}
        for place, stand_in in (own | {str(project): _STAND_IN + PROJECT.encode()}).items():
            stand_ins |= dict.fromkeys(
                map(os.fsencode, (place, json.dumps(place)[1:-1])), stand_in
            )
    spellings = sorted(stand_ins, key=len, reverse=True)
    ends = (b"" if text.endswith(b"/") else rb"(?![\w.-])" for text in spellings)
    path = re.compile(
        b"|".join(re.escape(t) + end for t, end in zip(spellings, ends, strict=True))
    )
    changed: dict[str, Blob[bytes]] = {}
    named: set[str] = set()
    for name in folder.names:
        text, count = path.subn(lambda found: stand_ins[found[0]], _text(folder, name))
        named.update(found.decode() for found in _REFERENCE.findall(text))
        if count:
            changed[name] = Blob.of_bytes(text)
    return folder._replacing(changed), named


def filled(folder: Folder, places: Mapping[str, Path]) -> Folder:
    """Return a folder with the paths in `places` instead of its stand-ins."""
    texts = ((name, _text(folder, name)) for name in folder.names)
    return folder._replacing(
        {
            name: Blob.of_bytes(_filled(text, places, name.endswith(".json")))
            for name, text in texts
            if _STAND_IN in text
        }
    )


def _filled(text: bytes, places: Mapping[str, Path], is_json: bool) -> bytes:
    def path(found: re.Match[bytes]) -> bytes:
        place = str(places.get(found[1].decode(), found[0].decode()))
        return os.fsencode(json.dumps(place)[1:-1] if is_json else place)

    return _REFERENCE.sub(path, text)


def _text(folder: Folder, name: str) -> bytes:
    """Return the contents of a file whose paths may be replaced, and nothing for any other."""
    text = b""
    for chunk in folder.blob(name).chunks() if name.endswith(SUFFIXES) else ():
        if len(text := text + chunk) > MAX_BYTES:
            return b""
    return text
