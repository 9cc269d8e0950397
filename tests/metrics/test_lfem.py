"""The lfEM metric and its query parser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainables.metrics import lifelong, sql

COLUMNS = ["team", "home team", "no.", "wins and draws", "goals > 2", "count", "max speed"]
GOLD = "select max no. from table where home team = new york and count > 3"


def score(prediction, reference=GOLD, **meta):
    row = {"answers": [reference], "meta": {"columns": COLUMNS, **meta}}
    return lifelong.compute("lfem", [prediction], [row])["score"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("select max", " SELECT  MAX", 100),
        ("no.", "no .", 100),
        ("new york", "newyork", 100),
        (" > ", ">", 100),
        ("home team", "hom teams", 100),
        ("home team", "team", 0),
        ("max ", "", 0),
        ("max", "min", 0),
        ("new york", "new yorks", 0),
        (">", "<", 0),
        (" and count > 3", "", 0),
        ("home team = new york and count > 3", "count > 3 and home team = new york", 0),
        (" from table", "", 0),
        (GOLD, "", 0),
    ],
)
def test_what_counts_as_the_same_query(old, new, expected):
    assert score(GOLD.replace(old, new)) == expected


def test_closeness_matches_a_worked_example():
    # "hme tm" is a subsequence of all 9 letters; the longest common run is "me t".
    assert sql.closeness("home team", "hme tm") == (6 / 9, 4, -6)


def test_a_given_form_overrides_the_parsed_reference():
    form = {"aggregate": "", "column": "team", "conditions": [["no.", "=", "1 2"]]}
    assert score("select team from table where no. = 12", form=form) == 100


def test_the_reference_itself_is_correct_even_if_it_is_ambiguous():
    form = {"aggregate": "max", "column": "speed", "conditions": []}
    text = "select max speed from table"
    assert score(text, text, form=form, columns=["speed", "max speed"]) == 100


def test_a_reference_that_is_not_a_query_is_an_error():
    with pytest.raises(ValueError, match="is not a query"):
        score("hello", "hello")


VALUES = ["7", "england", "trinidad and tobago", "a = b", "where to", "max"]
CONDITION = st.tuples(st.sampled_from(COLUMNS), st.sampled_from("=><"), st.sampled_from(VALUES))


@given(
    st.sampled_from(["", *sql.AGGREGATES]),
    st.sampled_from(COLUMNS),
    st.lists(CONDITION, max_size=3),
)
def test_a_written_form_parses_back(aggregate, column, conditions):
    where = " where " + " and ".join(map(" ".join, conditions)) if conditions else ""
    text = f"select {aggregate} {column} from table{where}"
    assert sql.parse(text, COLUMNS) == sql.form(aggregate, column, conditions)


@given(st.lists(st.sampled_from(["and", "=", "<", "where", "team", "x", "\n"]), max_size=10))
def test_any_text_parses_to_known_columns_or_to_nothing(words):
    form = sql.parse(f"select team from table where {' '.join(words)}", COLUMNS)
    known = {sql.squash(name) for name in COLUMNS}
    assert form is None or {column for column, _, _ in form.conditions} <= known
