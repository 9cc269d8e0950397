"""Conversion of the bytes of a user's file to text."""

import codecs
import re

from trialtree.errors import InputError


def decode_text(data: bytes, source: object, encoding: str = "utf-8") -> str:
    """Return the text of a file's bytes, without its byte-order mark. Line endings are kept.

    UTF-8 and text with a byte-order mark are always read as such, and other text as `encoding`.
    Nothing is guessed. An `InputError` names `source` and the first line that can't be read.

    >>> decode_text("£5".encode("utf-16"), "prices.txt")
    '£5'
    """
    from charset_normalizer import from_bytes

    name = codecs.lookup(encoding).name
    match = from_bytes(
        data,
        # Without a byte-order mark, Python's "utf-16" is the library's "utf-16-le".
        cp_isolation=["utf-8", "utf-16", "utf-32", name, f"{name}-le"],
        cp_exclusion=["utf-8"] if b"\0" in data else [],
        # An empty sample turns off the statistics, which misjudge short or unusual text.
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    # The library lacks a few of Python's codecs, which released sweep files may name.
    declared = data.decode(name, "replace")
    readable, *unreadable = re.split("[\0\ufffd]", declared, maxsplit=1)
    if match is None and not unreadable:
        return declared
    if match is None or "\0" in str(match):
        line = len(re.split(r"\r\n?|\n", readable))
        raise InputError(f"{source}, line {line}: not {name.upper()} text. Save it as UTF-8.")
    return str(match)
