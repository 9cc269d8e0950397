"""A program's own YAML, JSON or TOML file, and the copy of it that `{config:FILE}` stands for."""

import copy
import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.representer import SafeRepresenter

from trialtree.errors import InputError
from trialtree.sweep_file.unquoted import TAG, value_of

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_MAX_DEPTH = 20
"""An alias can make a mapping hold itself."""


class ConfigFile:
    """A config file, held as YAML's syntax tree.

    What no setting changes thus keeps its spelling and its tags, whichever dialect of YAML the
    program reads.
    """

    def __init__(self, path: Path) -> None:
        self.name, self._suffix = path.name, path.suffix.lower()
        try:
            text = path.read_text(encoding="utf-8-sig")
            if self._suffix == ".json":
                root = _node(json.loads(text))
            elif self._suffix == ".toml":
                root = _node(tomllib.loads(text))
            else:
                root = yaml.compose(text, yaml.SafeLoader) or _node({})
        except OSError as error:
            raise InputError(f"can't read {path}: {error.strerror}.") from error
        except (ValueError, yaml.YAMLError) as error:
            cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
            raise InputError(f"can't read {path}: {cause}.") from error
        if not isinstance(root, MappingNode):
            raise InputError(f"{path} must be a mapping of keys to values.")
        self._root = root

    def values(self) -> dict[str, Any]:
        """Return each value that is not a mapping, by its dotted key."""
        return dict(_leaves(self._root, "", 0))

    def merged(self, settings: Mapping[str, Any]) -> str:
        """Return the text that the file would have if each dotted key were edited in it."""
        root = copy.deepcopy(self._root)
        for key, value in settings.items():
            if value is None and self._suffix == ".toml":
                raise InputError(f"{key} is null, which {self.name} can't hold. Give it a value.")
            try:
                _assign(root, key.split("."), _node(value))
            except LookupError as error:
                raise InputError(f"can't set {key} in {self.name}: {error.args[0]}.") from None
        if self._suffix in (".yaml", ".yml"):
            return str(yaml.serialize(root, allow_unicode=True, width=1_000_000))
        data = yaml.SafeLoader("").construct_document(root)
        if self._suffix == ".json":
            return json.dumps(data, indent=2) + "\n"
        import tomli_w

        try:
            return tomli_w.dumps(data)
        except TypeError:
            raise InputError(f"a list has a null, which {self.name} can't hold.") from None


class _Representer(SafeRepresenter):
    """Quotes all text, because dialects of YAML disagree on what else `no` or `1e-4` may be."""

    def represent_data(self, data: Any) -> Node:
        if isinstance(data, str):
            return ScalarNode(f"{TAG}str", data, style='"')
        return super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _node(value: Any) -> Node:
    return _Representer(sort_keys=False).represent_data(value)


def _entries(mapping: Node) -> dict[str, Node]:
    """Return a mapping's values by key, including those that `<<` brings in."""
    inherited: dict[str, Node] = {}
    own = {}
    for key, value in mapping.value:
        if key.tag != f"{TAG}merge":
            own[str(key.value)] = value
            continue
        for source in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
            inherited |= _entries(source) if isinstance(source, MappingNode) else {}
    return inherited | own


def _leaves(node: Node, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in _entries(node).items():
        if isinstance(value, MappingNode) and value.value and depth < _MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", _value(value, depth)


def _value(node: Node, depth: int) -> Any:
    if isinstance(node, SequenceNode):
        return [_value(item, depth + 1) for item in node.value if depth < _MAX_DEPTH]
    if isinstance(node, MappingNode):
        return dict(_leaves(node, "", depth + 1)) if depth < _MAX_DEPTH else {}
    if node.style or not node.tag.startswith(TAG):  # type: ignore[attr-defined]
        return node.value
    return value_of(node.value)


def _assign(parent: Node, keys: list[str], new: Node) -> None:
    """Set a value below `parent`. As in an editor, a change to an anchor reaches its aliases."""
    if isinstance(parent, SequenceNode):
        if not keys[0].isdecimal() or int(keys[0]) >= len(parent.value):
            raise LookupError(f"the list has no item {keys[0]}")
        node = parent.value[int(keys[0])] = _unshared(parent.value[int(keys[0])])
        rest = keys[1:]
    elif isinstance(parent, MappingNode):
        # A key of the file may have dots itself.
        entries, ends = _entries(parent), range(len(keys), 0, -1)
        end = next((end for end in ends if ".".join(keys[:end]) in entries), 1)
        node, rest = _own_value(parent, ".".join(keys[:end])), keys[end:]
    else:
        raise LookupError(f"{keys[0]} would lie below the value {parent.value}")
    if not rest:
        _become(node, new)
        return
    if node.tag == f"{TAG}null":
        _become(node, _node({}))
    _assign(node, rest, new)


def _own_value(mapping: Node, name: str) -> Node:
    """Return the value of a key, after making it one that is written at this place."""
    pairs = mapping.value
    index = next((i for i in reversed(range(len(pairs))) if pairs[i][0].value == name), None)
    if index is None:
        inherited = _entries(mapping).get(name)
        key = ScalarNode(f"{TAG}str", name)
        pairs.append((key, _unshared(inherited) if inherited else _node(None)))
        return pairs[-1][1]
    key, value = pairs[index]
    if value.start_mark and key.start_mark and value.start_mark.index < key.start_mark.index:
        pairs[index] = key, _unshared(value)  # It is an alias.
    return pairs[index][1]


def _unshared(node: Node) -> Node:
    """Return a copy whose parts count as aliases, so that they are copied before any change."""
    own = copy.copy(node)
    own.start_mark = None
    if isinstance(node, SequenceNode):
        own.value = list(node.value)
    elif isinstance(node, MappingNode):
        own.value = [(copy.copy(key), value) for key, value in node.value]
        for key, _ in own.value:
            key.start_mark = yaml.Mark("", 1 << 62, 0, 0, None, 0)
    return own


def _become(node: Node, new: Node) -> None:
    """Change a node in place, so that its aliases change too."""
    place = node.start_mark
    node.__class__, node.__dict__ = new.__class__, vars(new) | {"start_mark": place}
