"""The ratings here are fixtures: nobody rated anything."""

import csv
from types import SimpleNamespace

import pytest

from trainables.commongen import ratings, synthetic
from trialtree import Blob, InputError

SETS = synthetic.splits()["test"].sets
HEADER = "id,concepts,sentence,rating (1 to 5)\n"
ID = "s0123456789ab"


def trial(variant, style):
    sample = ratings.sample([style.format(*s["concepts"]) for s in SETS], SETS)
    return SimpleNamespace(axes={"variant": variant}, artifacts={ratings.ARTIFACT: Blob(sample)})


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


GOOD, POOR = trial("ours", 'Good café, "{0}" {1}.'), trial("no_both", "Poor; {0} {1}.")


def test_the_sheet_is_blind_shuffled_and_unrated(tmp_path):
    assert ratings.export_sheet([GOOD, POOR, GOOD], tmp_path / "a.csv") == 60
    ratings.export_sheet([POOR, GOOD], tmp_path / "b.csv")
    _, *rows = read(tmp_path / "a.csv")
    assert read(tmp_path / "b.csv")[1:] == rows
    assert not any(name in str(rows) for name in ("ours", "no_both"))
    assert 5 < sum(row[2].startswith("Good") for row in rows[:30]) < 25
    assert len({row[1] for row in rows}) == 30
    assert {row[3] for row in rows} == {""}


@pytest.mark.parametrize(
    ("encoding", "delimiter", "five"),
    [("utf-8-sig", ",", "5"), ("cp1252", ";", "5,0"), ("utf-16", "\t", " 5.0 ")],
)
def test_sheets_are_read_in_the_formats_that_spreadsheets_save(
    tmp_path, encoding, delimiter, five
):
    ratings.export_sheet([GOOD, POOR], tmp_path / "sheet.csv")
    header, *rows = read(tmp_path / "sheet.csv")
    paths = [str(tmp_path / "first.csv"), str(tmp_path / "second.csv")]
    for path, good in zip(paths, (five, "4"), strict=True):
        filled = [[*row[:3], good if "Good" in row[2] else "2"] for row in reversed(rows)]
        with open(path, "w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([header, *filled, [""] * 4])
    given = ratings.read_sheets(paths)
    scores = [
        ratings.human_score(t.artifacts[ratings.ARTIFACT].load(), given)
        for t in (GOOD, POOR, trial("retrained", "Other {0}."))
    ]
    assert scores == [4.5, 2, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}{ID},a,b,6", "row 2: '6' is not a whole number from 1 to 5"),
        (f"{HEADER}\n{ID},a,b,3.5", "row 3: '3.5' is not a whole number"),
        (f"{HEADER}{ID},a,b", "row 2: the rating is blank"),
        (f"{HEADER}{ID},a,b,3\n{ID},a,b,4", f"row 3: {ID} is rated twice"),
        (f"{HEADER}17,a,b,3", "row 2: '17' is not an id"),
        (HEADER, "has no rows"),
        ("", "needs `id` and `rating` columns"),
        ("PK\x03\x04", "is a workbook"),
    ],
)
def test_a_bad_sheet_is_refused(tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        ratings.read_sheets([str(tmp_path / "sheet.csv")])


def test_a_sheet_that_is_absent_or_listed_twice_is_refused(tmp_path):
    path = str(tmp_path / "sheet.csv")
    with pytest.raises(InputError, match="No such file"):
        ratings.read_sheets([path])
    with pytest.raises(InputError, match="twice"):
        ratings.read_sheets([path, path])


def test_exporting_never_overwrites_ratings(tmp_path):
    (tmp_path / "sheet.csv").write_text(f"{HEADER}{ID},a,b,3")
    with pytest.raises(InputError, match="may hold ratings"):
        ratings.export_sheet([GOOD], tmp_path / "sheet.csv")


def test_a_sweep_without_sentences_has_no_sheet(tmp_path):
    with pytest.raises(InputError, match="nothing to rate"):
        ratings.export_sheet([SimpleNamespace(artifacts={})], tmp_path / "sheet.csv")


def test_a_sentence_never_becomes_a_formula(tmp_path):
    ratings.export_sheet([trial("gpt2", "= {0}")], tmp_path / "sheet.csv")
    assert {row[2][:2] for row in read(tmp_path / "sheet.csv")[1:]} == {"'="}
