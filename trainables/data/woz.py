"""The WOZ 2.0 task, in decaNLP's wording: predict how a turn changes the dialogue state."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from trainables.common.examples import Example, lowered
from trainables.data import formats
from trainables.data.corpus import Corpus, Split
from trainables.data.files import DataFile, github

QUESTION = "what is the change in state?"


class _Belief(BaseModel):
    act: Literal["inform", "request"]
    slots: list[tuple[str, str]]


class _Turn(BaseModel):
    transcript: str
    system_acts: list[str | tuple[str, str]]
    belief_state: list[_Belief]

    def slots(self, act: str) -> list[tuple[str, str]]:
        """Return the (slot, value) pairs in the belief state that have the given act."""
        return [pair for belief in self.belief_state if belief.act == act for pair in belief.slots]


class _Dialogue(BaseModel):
    dialogue: list[_Turn]


def read(paths: list[Path], split: Split) -> Iterator[Example]:
    """Yield one example per turn, whose answer lists the changed slots and then the requests."""
    for number, dialogue in enumerate(formats.json_list(paths[0], _Dialogue)):
        known: list[tuple[str, str]] = []
        for turn in dialogue.dialogue:
            acts = ", ".join(a if isinstance(a, str) else ": ".join(a) for a in turn.system_acts)
            context = f"{acts} -- {turn.transcript}" if acts else turn.transcript
            changes = ", ".join(": ".join(p) for p in turn.slots("inform") if p not in known)
            requests = ", ".join(slot for _, slot in turn.slots("request"))
            answer = f"{changes}; {requests}" if changes or requests else "none"
            known = turn.slots("inform")
            yield Example(
                context=lowered(context),
                question=QUESTION,
                answers=[lowered(answer)],
                meta={"dialogue": number},
            )


def _file(part: str, sha256: str) -> tuple[DataFile]:
    path = f"woz/woz_{part}_en.json"
    commit = "63b5933d867fd9dacc2bfadcc5f6be3a3ef8ee77"
    return (
        DataFile(path, github("nmrksic/neural-belief-tracker", commit, f"data/{path}"), sha256),
    )


WOZ = Corpus(
    {
        "train": _file(
            "train", "7cd9e971553e5f3e80bb0c93164bf4c619c7f49f45d636a0512474cdeb074485"
        ),
        "valid": _file(
            "validate", "ae1ea9067fd05c0179d349f140b38de1b2db587d5bfcb4f99ef0d77474ab00ad"
        ),
        "test": _file("test", "3673e433b21a6b0d74e9144bd059e64b29bc3e1c5dc0e18654a98ec597c0d72c"),
    },
    read,
)
