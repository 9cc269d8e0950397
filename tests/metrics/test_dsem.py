"""The dsEM metric."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainables.metrics.dsem import DialogueStateMatch, changes


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("food: thai, price range: cheap; phone", {"food": "thai", "price range": "cheap"}),
        ("food : Thai , price  range : cheap ;", {"food": "thai", "price range": "cheap"}),
        ("food: thai, north, a: b: c;", {"food": "thai"}),
        ("food: thai", {}),
        ("food: thai; phone;", {}),
        ("; area: north", {}),
        ("none", {}),
    ],
)
def test_changes(answer, expected):
    assert changes(answer) == expected


def test_a_mistake_lasts_until_it_is_overwritten_or_the_dialogue_ends():
    turns = [
        ("a", "food: thai;", "food: greek;"),  # wrong
        ("a", "area: east;", "area: east;"),  # still wrong
        ("a", "food: greek; phone", "none"),  # right
        ("a", "area: west;", "; address"),  # wrong
        ("b", "none", "; phone"),  # right
    ]
    dialogues, predictions, references = map(list, zip(*turns, strict=True))
    result = DialogueStateMatch().compute(
        predictions=predictions, references=references, dialogues=dialogues
    )
    assert result == {"score": 40}


WORD = st.text("abc", min_size=1, max_size=3)


@given(st.dictionaries(WORD, WORD), st.sampled_from(["", " ", "  "]))
def test_written_changes_read_back_with_any_spacing(state, gap):
    text = f"{gap},{gap}".join(f"{slot}{gap}:{gap}{value}" for slot, value in state.items())
    assert changes(f"{text}{gap};") == state
