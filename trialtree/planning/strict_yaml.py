"""A YAML parser that refuses input which plain YAML would silently misread."""

import re
from typing import Any

import yaml

from trialtree.core.errors import InputError


class _Loader(yaml.SafeLoader):
    """A loader that reads every key as a string, and refuses a repeated key.

    Plain YAML would silently keep only the last value of a repeated key.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key '{key.value}' appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        """Refuse unquoted text such as `Is it #1?`, whose end YAML would take for a comment."""
        if node.style is None and re.match(r" #\d", node.end_mark.buffer[node.end_mark.pointer :]):
            problem = f"the text after '{node.value}' would be a comment. Put the value in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_scalar(node)


def parse(text: str | bytes, where: str) -> Any:
    """Parse YAML text. Invalid text raises an `InputError` that starts with `where`."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{where}{line}: not valid YAML: {error.problem}.{_hint(error)}"
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not UTF-8 text. Save it as UTF-8.") from error


def _hint(error: yaml.MarkedYAMLError) -> str:
    """Return advice for a common mistake that may have caused the error, or ""."""
    text = (error.problem_mark and error.problem_mark.buffer) or ""
    if space := re.search(r"(^ *|:)\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, space.end()) + 1
        return f" Line {line} has a no-break space where YAML needs a plain one."
    if any(cause in str(error.problem) for cause in ("but got '?'", "mapping values are not")):
        return " Text that contains ': ', or '?' inside { }, needs quotes."
    return ""
