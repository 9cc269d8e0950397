"""Writing YAML that the reader of sweep files reads back unchanged."""

import re
from typing import Any

import yaml

_ESCAPES = {"\t": "t", "\n": "n", "\r": "r", '"': '"', "\\": "\\"}


class _Dumper(yaml.SafeDumper):
    """A dumper that also quotes text such as `1e-4`, which is a number only in YAML 1.2."""

    # The reader takes an escape such as `\b` for a mistake, so these become `\x08` and the like.
    ESCAPE_REPLACEMENTS = _ESCAPES  # type: ignore[misc]


_Dumper.add_implicit_resolver("!number", re.compile(r"[-+.0-9][-+.0-9_eEo]*$"), "-+.0123456789")


def dump(data: Any, *, inline: bool = False) -> str:
    """Return JSON data as the text of a sweep file, or of a `--set` value if `inline` is true."""
    return yaml.dump(
        data,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=not inline,
        default_flow_style=inline or None,
    )
