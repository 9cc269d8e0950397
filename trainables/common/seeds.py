"""Seeds that depend on the purpose of a random stream, and never on what ran before it."""

import hashlib
import json


def derive(seed: int, *purpose: str | int) -> int:
    """Return a 63-bit seed for one purpose, for example `derive(seed, "adapt", task)`."""
    data = json.dumps([seed, *purpose]).encode()
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big") >> 1
