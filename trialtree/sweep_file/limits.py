"""The limits on a sweep file, which keep a mistake from exhausting time or memory."""

from trialtree.errors import InputError

MAX_BYTES = 1_000_000
"""The size of the file."""
MAX_DEPTH = 50
"""The levels of nested lists and mappings, and the parts of a dotted key."""
MAX_VALUES = 50_000
"""The keys and values, with each alias counted as what it stands for."""
MAX_CHARACTERS = 5_000_000
"""The characters in those keys and values."""
MAX_TRIALS = 100_000
"""The trials of one sweep or search."""
MAX_STEPS = 1_000_000
"""The values in a searched range of floats that has a step."""


def check_trials(count: int, where: str, fix: str) -> None:
    """Raise `InputError` if `count` trials are too many for one sweep."""
    if count > MAX_TRIALS:
        shown = f"{count:,}" if count < 10**18 else "over 10^18"
        raise InputError(f"{where} has {shown} trials, and the limit is {MAX_TRIALS:,}. {fix}")


def check_dotted(key: str, where: str) -> None:
    """Raise `InputError` if a dotted key would nest its value too deeply."""
    if key.count(".") >= MAX_DEPTH:
        raise InputError(f"{where}: the key {key[:40]}... has more than {MAX_DEPTH} parts.")
