"""Records for instruction tuning: chat `messages`, ShareGPT's `conversations`, and Alpaca."""

import math
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from trainables.data import tables
from trialtree import InputError

_CHAT_KEYS = ("messages", "conversations", "conversation")
_TEXT_KEYS = ("text", "value", "content")
_TEXT_TYPES = ("text", "input_text", "output_text")
_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot"], "assistant"),
    **{role: role for role in ("tool", "function", "function_call", "observation")},
}

Turn = tuple[str, str]
"""The role and the text of a message."""


class Exchange(NamedTuple):
    """A record as the parts of an example. A part that the record lacks is empty."""

    context: str
    question: str
    answer: Any
    names: tuple[str, str]
    """What the format calls the context and the answer, for use in messages."""
    has_history: bool
    """Whether the context has several turns."""
    ratings: dict[str, Any]
    """The values that may rate the reply, by their key."""


def parts(keys: Set[str]) -> list[str]:
    """Return those of a record's normalised `keys` that `read` uses, or none for other records."""
    for chat in _CHAT_KEYS:
        if chat in keys:
            return [chat, *keys & {"system", *tables.RATINGS}]
    return tables.names_to_read(tables.DEFAULT_COLUMNS, list(keys))


def read(record: Mapping[str, Any], where: str) -> Exchange:
    """Convert a record that has only the keys which `parts` returned."""
    system = _text(record.get("system"), f"{where}, system")
    ratings = {key: record[key] for key in tables.RATINGS if key in record}
    for chat in _CHAT_KEYS:
        if chat in record:
            return _chat(record[chat], system, ratings, f"{where}, {chat}")
    return _alpaca(record, system, ratings, where)


def _chat(messages: Any, system: str, ratings: dict[str, Any], where: str) -> Exchange:
    """Make the last message the answer, and the opening system messages the question."""
    if not isinstance(messages, list | None):
        raise InputError(f"{where}: expected a list of messages, not {messages!r:.60}.")
    turns = [_turn(message, f"{where} {n}") for n, message in enumerate(messages or [], 1)]
    prompts = [system]
    while turns and turns[0][0] == "system":
        prompts.append(turns.pop(0)[1])
    if turns and turns[-1][0] == "assistant":
        answer, name = turns.pop()[1], "the assistant's last message"
        # OpenAI's format gives the weight 0 to a reply that is not to be learnt.
        ratings = ratings | {"weight": (messages or [{}])[-1].get("weight")}
    else:
        ending = f" to the last message, from {turns[-1][0]!r}," if turns else ""
        answer, name = "", f"the assistant's reply{ending}"
    names = ("the user's message", name)
    return Exchange(_transcript(turns), _joined(prompts), answer, names, len(turns) > 1, ratings)


def _alpaca(
    record: Mapping[str, Any], system: str, ratings: dict[str, Any], where: str
) -> Exchange:
    """Make the instruction the question, or the context if there is no input to ask about."""
    instruction, text = (_text(record.get(k), f"{where}, {k}") for k in ("instruction", "input"))
    history = record.get("history")
    turns: list[Turn] = []
    # A table's cell holds an empty history as the text `[]`.
    for pair in [] if history in (None, "", "[]") else _listed(history):
        if not (isinstance(pair, list) and len(pair) == 2):
            raise InputError(f"{where}, history: expected a list of [instruction, output] pairs.")
        asked, replied = (_text(part, f"{where}, history") for part in pair)
        turns += [("user", asked), ("assistant", replied)]
    turns.append(("user", text or instruction))
    question = _joined([system, instruction if text else ""])
    names = ("instruction", "output")
    return Exchange(_transcript(turns), question, record["output"], names, len(turns) > 1, ratings)


def _turn(message: Any, where: str) -> Turn:
    written = message if isinstance(message, dict) else {}
    fields = {tables.key(name): value for name, value in written.items() if value is not None}
    role = fields.get("role", fields.get("from"))
    if not isinstance(role, str):
        raise InputError(
            f"{where}: expected an object with `role` and `content`, or with `from` and `value`."
        )
    if (speaker := _ROLES.get(role.strip().lower())) is None:
        raise InputError(f"{where}: unknown role {role!r}. Use one of: {', '.join(_ROLES)}.")
    if fields.get("toolcalls") or fields.get("functioncall"):
        raise InputError(f"{where}: tool calls are not supported. Write the call as text.")
    texts = []
    for part in _listed(fields.get("content", fields.get("value"))):
        if isinstance(part, dict) and part.get("type", "text") not in _TEXT_TYPES:
            raise InputError(f"{where}: only text is supported, not {part['type']!r:.60}.")
        # Parquet gives each part the keys of all parts, with nulls for those that it lacks.
        given = [part.get(key) for key in _TEXT_KEYS] if isinstance(part, dict) else []
        texts.append(_text(next((text for text in given if text is not None), part), where))
    if not {"content", "value"} & set(map(tables.key, written)):
        raise InputError(f"{where}: no `content` or `value`. There are: {', '.join(written)}.")
    return speaker, _joined(texts)


def _transcript(turns: list[Turn]) -> str:
    """Return the text of a single turn, or several turns as lines of `role: text`."""
    if len(turns) == 1 or not any(text for _, text in turns):
        return _joined([text for _, text in turns])
    return "\n".join(f"{role}: {text}" for role, text in turns)


def _text(value: Any, where: str) -> str:
    if isinstance(value, dict | list | bytes):
        raise InputError(f"{where}: expected text, not {value!r:.60}.")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _joined(texts: list[str]) -> str:
    return " ".join(text for text in texts if text)
