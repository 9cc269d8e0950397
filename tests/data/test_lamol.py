"""Reading the shipped tasks from synthetic files in LAMOL's and ACM's format."""

import json

import pytest

from trainables.data import lamol, tasks
from trainables.metrics import lifelong
from trialtree import InputError

TABLE = "the table has columns town, size, km, mayor and key words max, min-- how big?"
QUERY = "select max size, km from table where mayor = ann"


def document(rows):
    """Return a SQuAD-style JSON document built from (id, context, answers) tuples."""
    paragraphs = [
        {
            "context": context,
            "qas": [{"id": name, "question": "Q ?", "answers": [{"text": a} for a in answers]}],
        }
        for name, context, answers in rows
    ]
    return json.dumps({"data": [{"paragraphs": paragraphs}]})


@pytest.fixture
def load(local, write):
    def load(name, answers=None, **splits):
        stem = lamol.STEMS[name]
        for part, rows in splits.items():
            write(f"{stem}_to_squad-{part}-v2.0.json", document(rows))
        if answers:
            write(f"{stem}_answers.json", json.dumps(answers))
        return tasks.load(name, local, train_rows=None, eval_rows=None, allow_partial=False)

    return load


@pytest.mark.parametrize("name", ["e2e", "res", "hotel", "tv", "laptop", "cnn", "sst", "srl"])
def test_answers_are_training_rows_or_references(load, local, name):
    train, dev, test = ([(0, context, ["One", "Two"])] for context in "ABC")
    task = load(name, train=train, dev=dev, test=test)
    assert [(row["context"], row["answers"]) for row in task.train + task.valid + task.test] == [
        ("A", ["One"]),
        ("A", ["Two"]),
        ("B", ["One", "Two"]),
        ("C", ["One", "Two"]),
    ]
    assert "LAMOL's or ACM's files" in task.notes[0] and "held out" not in task.notes[0]
    assert not tasks.describe(name, local)["partial"]


def test_without_a_dev_file_whole_training_inputs_are_held_out(load):
    train = [(0, f"act {number % 20}", ["a", "b"]) for number in range(40)]
    task = load("res", train=train, test=[(0, "new", ["c"])])
    assert (len(task.train), len(task.valid), len(task.test)) == (72, 4, 1)
    seen = {row["context"] for row in task.train + task.test}
    assert not seen & {row["context"] for row in task.valid}
    assert "no dev file" in task.notes[0]


@pytest.mark.parametrize("id_type", [int, str])
def test_woz_test_turns_join_their_dialogues_in_the_order_of_their_ids(load, id_type):
    turns = [
        (id_type(10), "c", ["none"]),
        (id_type(2), "a", ["food: thai;"]),
        (id_type(9), "b", ["none"]),
    ]
    answers = [["en_7_0", "food: thai;"], ["en_7_1", "None"], ["en_8_0", "None"]]
    task = load("woz", answers, train=turns, dev=turns, test=turns)
    assert [row["context"] for row in task.test] == ["a", "b", "c"]
    # A missed change makes the rest of a test dialogue wrong, but only one validation turn.
    scores = [lifelong.compute("dsem", ["none"] * 3, rows) for rows in (task.test, task.valid)]
    assert [score["score"] for score in scores] == pytest.approx([100 / 3, 200 / 3])
    assert "one by one" in task.notes[0]


def test_wikisql_gives_validation_and_test_the_same_form(load):
    gold = {
        "answer": "SELECT MAX Size, km FROM table WHERE Mayor = Ann",
        "table": {"header": ["Town", "Size, km", "Mayor"], "rows": []},
        "sql": {"sel": 1, "agg": 1, "conds": [[2, 0, "Ann"]]},
    }
    rows = [(0, TABLE, [QUERY])]
    task = load("sql", [gold], train=rows, dev=[*rows, (1, TABLE, ["odd"])], test=rows)
    near = "select max size km from table where mayr = ann"
    for row in (task.valid[0], task.test[0]):
        assert row["meta"]["columns"] == ["town", "size, km", "mayor"]
        guesses = [near, near.replace("max", "min")]
        assert lifelong.compute("lfem", guesses, [row] * 2) == {"score": 50}
    assert lifelong.compute("lfem", ["odd", near], [task.valid[1]] * 2) == {"score": 50}


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        (None, "lacks:\n  woz.en_answers.json"),
        ([["en_1_0", "area: east;"]], "1 answers for 1 questions, and 0 agree"),
        ([["en_1_0", "none"]] * 2, "2 answers for 1 questions"),
    ],
)
def test_a_missing_or_mismatched_answers_file_is_refused(load, answers, cause):
    turns = [(0, "a", ["none"])]
    with pytest.raises(InputError, match=cause):
        load("woz", answers, train=turns, dev=turns, test=turns)


def test_the_original_files_are_preferred(load, write):
    for part in ("train", "dev", "test"):
        write(f"sst/{part}_binary_sent.csv", "label,sentence\n1,original\n")
    task = load("sst", train=[(0, "copy", ["positive"])])
    assert task.train[0]["context"] == "original"


def test_squad_is_found_under_the_names_that_lamol_gives_it(local, write):
    article = json.loads(document([("a", "Text", ["Ann"])]))["data"]
    write("squad-train-v1.1.json", json.dumps({"data": article * 3}))
    write("squad-dev-v1.1.json", json.dumps({"data": article}))
    about = tasks.describe("squad", local)
    assert about["counts"] == {"train": 2, "valid": 1, "test": 1} and "LAMOL" in about["notes"][0]
