"""The signature by which a report's file may be replaced, while a user's own file never is."""

import hashlib
import re
from pathlib import Path

SOFTWARE = "trialtree report"
"""The name in a report's last line, and in the metadata of its figures."""
_LAST_LINE = re.compile(rf"(?:<!-- |% )?Written by {SOFTWARE} \(([0-9a-f]{{12}})\)( -->|,*)")


def of(text: str) -> str:
    """Return the sentence that must follow `text` on a last line of its own."""
    return f"Written by {SOFTWARE} ({_checksum(text)})"


def may_replace(path: Path, data: bytes) -> bool:
    """Return whether writing `data` to `path` loses nothing but an unedited report or figure."""
    if not path.is_file() or (old := path.read_bytes()) in (b"", data):
        return True
    if path.suffix in (".png", ".pdf") and path.parent.name.endswith("figures"):
        return SOFTWARE.encode() in old
    body, _, last = old.decode("utf-8-sig", "replace").rstrip().rpartition("\n")
    signed = _LAST_LINE.fullmatch(last)
    return bool(signed and signed[1] == _checksum(body))


def _checksum(text: str) -> str:
    # Git and editors change line endings and trailing spaces, which is no edit worth keeping.
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()[:12]
