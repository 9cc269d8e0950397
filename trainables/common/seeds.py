"""Random streams that depend on what they are for, never on what ran before."""

import hashlib
import json


def derive(seed: int, *purpose: str | int) -> int:
    """A 63-bit seed for one purpose, such as `derive(seed, "adapt", task)`."""
    data = json.dumps([seed, *purpose]).encode()
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big") >> 1
