"""YAML, refusing what it would silently read otherwise than its writer meant."""

import re
from typing import Any

import yaml

from trialtree.core.errors import InputError


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last. Keys stay text."""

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
        """In `Is it #1?`, YAML sees a comment."""
        if node.style is None and re.match(r" #\d", node.end_mark.buffer[node.end_mark.pointer :]):
            problem = f"what follows '{node.value}' would be a comment. Put the text in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_scalar(node)


def parse(text: str | bytes, where: str) -> Any:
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
    text = (error.problem_mark and error.problem_mark.buffer) or ""
    if space := re.search(r"(^ *|:)\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, space.end()) + 1
        return f" Line {line} has a no-break space where YAML needs a plain one."
    if any(cause in str(error.problem) for cause in ("but got '?'", "mapping values are not")):
        return " Text that holds ': ', or '?' within { }, needs quotes."
    return ""
