"""The demo's synthetic tasks, and the corpus that its tiny model is pre-trained on.

A record gives values for some slots, and a text puts a cue word before each value that it
mentions. The corpus uses every cue in any order, so the model learns to look values up. Each task
has a fixed set of slots, cues and order, which its modules have to learn.
"""

import random
from functools import cache
from itertools import product

from trainables.common.examples import Example
from trainables.common.seeds import derive
from trainables.data.tasks import NAMES
from trainables.lifelong.tokens import END

SLOTS = ("name", "food", "area", "price", "size", "colour")
QUESTIONS = {"cnn": "summary ?", "sql": "query ?", "woz": "state ?"}
QUESTION = "sentence ?"
MENTIONS = {"cnn": 2, "srl": 1, "squad": 1}
"""How many of a record's four slots a task's answer mentions. Other tasks mention them all."""
CORPUS_TEXTS = 6000

_WORDS = ["".join(letters) for letters in product("bdgklmnprstv", "aeiou", "klmnrs", "aio")]
random.Random(0).shuffle(_WORDS)
VALUES = {slot: _WORDS[12 * i : 12 * i + 8] for i, slot in enumerate(SLOTS)}
CUES = {slot: _WORDS[12 * i + 8 : 12 * i + 12] for i, slot in enumerate(SLOTS)}
_SYNTAX = ("select", "from", "table", "where", "=", ":", ";", "?")
_ASKING = ("sentence", "summary", "query", "state")
VOCABULARY = (END, *SLOTS, *_SYNTAX, *_ASKING, *_WORDS[: 12 * len(SLOTS)])


def corpus() -> list[str]:
    """Return the texts that the tiny model is pre-trained on."""
    generator = random.Random(derive(0, "corpus"))
    return [_text(generator) for _ in range(CORPUS_TEXTS)]


def examples(task: str, split: str, count: int) -> list[Example]:
    """Return `count` synthetic examples of one split of `task`.

    A smaller count gives a prefix of a larger one. The splits are independent random draws.
    """
    generator = random.Random(derive(0, "rows", task, split))
    cues, rows = _styles()[task], []
    for index in range(count):
        meta: dict[str, object] = {}
        if task in ("sql", "woz"):
            slot = generator.choice(list(cues))
            record = _record(generator, [slot])
            answer = f"{slot} : {record[slot]} ;"
            meta = {"dialogue": index // 2}
            if task == "sql":
                answer = f"select name from table where {slot} = {record[slot]}"
                meta = {"columns": list(SLOTS)}
        elif task == "sst":
            slot = generator.choice(list(cues)[:2])
            record, answer = _record(generator, [slot]), cues[slot]
        else:
            record = _record(generator, generator.sample(list(cues), len(cues)))
            mentioned = list(cues)[: MENTIONS.get(task)]
            answer = " ".join(f"{cues[slot]} {record[slot]}" for slot in mentioned)
        question = QUESTIONS.get(task, QUESTION)
        rows.append(
            Example(context=_listed(record), question=question, answers=[answer], meta=meta)
        )
    return rows


@cache
def _styles() -> dict[str, dict[str, str]]:
    """Return each task's cue word for each of its slots, in the order that its answers use.

    No two tasks have the same set of slots. Otherwise one input would have two right answers,
    and no method that shares weights between those tasks could learn both.
    """
    styles: dict[str, dict[str, str]] = {}
    for task in NAMES:
        generator = random.Random(derive(0, "style", task))
        slots = generator.sample(SLOTS, 4)
        while any(set(slots) == set(style) for style in styles.values()):
            slots = generator.sample(SLOTS, 4)
        styles[task] = {slot: generator.choice(CUES[slot]) for slot in slots}
    return styles


def _record(generator: random.Random, slots: list[str]) -> dict[str, str]:
    return {slot: generator.choice(VALUES[slot]) for slot in slots}


def _listed(record: dict[str, str]) -> str:
    return " ".join(f"{slot} {value}" for slot, value in record.items())


def _text(generator: random.Random) -> str:
    record = _record(generator, generator.sample(SLOTS, generator.choice((1, 2, 4, 4))))
    # Put arbitrary words where the tasks will have tokens that the model has never seen.
    words = [generator.choice(_SYNTAX) for _ in range(generator.randrange(2))]
    words += [_listed(record), generator.choice(_ASKING), "?", generator.choice(_SYNTAX)]
    if len(record) == 1:
        words += generator.choices(_SYNTAX[:4] + SLOTS[:1], k=generator.randrange(6))
    for slot in generator.sample(list(record), len(record)):
        spelled = len(record) == 1 and generator.random() < 0.7
        cue = f"{slot} {generator.choice('=:')}" if spelled else generator.choice(CUES[slot])
        words += [cue, record[slot]]
    return " ".join(words)
