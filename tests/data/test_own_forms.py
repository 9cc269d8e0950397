"""Chat and Alpaca records, files without a header, parallel files and Excel workbooks."""

import csv
import datetime
import gzip
import hashlib
import io
import json
import re
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data.test_own_files import CELL, ROWS, parquet, table
from trainables.data import own, records
from trainables.data.declaration import OwnTask
from trialtree import InputError

NUMBERS = {"input": 1, "target": 2}
PARALLEL = {"source": "a.de", "target": "a.en"}


@pytest.fixture
def load(local, write):
    """Return a function that loads a task whose test split has the given content."""

    def load(content, name="file", **changes):
        write("train.csv", "1,x,a\n2,y,b\n" if "target" in changes else "input,target\n1,x\n2,y\n")
        write(name, content)
        declared = OwnTask(**{"train": "train.csv", "test": name, "metric": "em", **changes})
        return own.load("mine", declared, local, train_rows=None, eval_rows=None)

    return load


def triples(task):
    return [(row["context"], row["question"], *row["answers"]) for row in task.test]


def pairs(task):
    assert not any(row["question"] for row in task.test)
    return [(row["context"], *row["answers"]) for row in task.test]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def chat(*turns):
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def sharegpt(*turns):
    names = {"user": "human", "assistant": "gpt"}
    return {"conversations": [{"from": names.get(r, r), "value": text} for r, text in turns]}


def xlsx(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def edited(workbook, pattern, replacement):
    """Return a workbook with its XML changed, as another program would have written it."""
    data, found = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(workbook)) as old, zipfile.ZipFile(data, "w") as new:
        for name in old.namelist():
            text, count = re.subn(pattern, replacement, old.read(name).decode())
            new.writestr(name, text)
            found += count
    assert found
    return data.getvalue()


@pytest.mark.parametrize("save", [jsonl, json.dumps, parquet])
@pytest.mark.parametrize("form", [chat, sharegpt])
def test_a_conversation_is_one_example_that_keeps_every_turn(load, form, save):
    rows = [
        form(("system", "Be brief."), ("user", "007"), ("assistant", "NA")),
        form(("user", "Hi"), ("assistant", "Yes?"), ("tool", "7"), ("assistant", "Seven.")),
    ]
    task = load(save(rows))
    assert triples(task) == [
        ("007", "Be brief.", "NA"),
        ("user: Hi\nassistant: Yes?\ntool: 7", "", "Seven."),
    ]
    assert task.notes[0].endswith("earlier turns are part of the input: 1.")
    assert [row["question"] for row in load(save(rows), instruction="Go.").test] == [
        "Go. Be brief.",
        "Go.",
    ]


def test_content_may_be_a_list_of_parts_and_the_system_prompt_a_key(load):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    row = {"System": "Say.", "id": 3, **chat(("User", parts), ("model", 1.5))}
    assert triples(load(jsonl([row]))) == [("a b", "Say.", "1.5")]


ALPACA = [["instruction", "input", "output"], ["Add.", "1 2", "3"], ["Name a pet.", "", "cat"]]
OBJECTS = [dict(zip(ALPACA[0], row, strict=True)) for row in ALPACA[1:]]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(OBJECTS),
        jsonl([OBJECTS[0], {"Instruction": "Name a pet.", "Output": "cat"}]),
        parquet(OBJECTS),
        table(ALPACA),
        xlsx(data=ALPACA),
    ],
    ids=["json", "jsonl-without-input", "parquet", "csv", "xlsx"],
)
def test_an_alpaca_instruction_is_the_question_or_else_the_input(load, content):
    assert triples(load(content)) == [("1 2", "Add.", "3"), ("Name a pet.", "", "cat")]


def test_alpaca_keeps_its_system_prompt_and_history(load):
    row = {**OBJECTS[0], "system": "Count.", "history": [["Hi", "Yes?"]]}
    assert triples(load(jsonl([row]))) == [
        ("user: Hi\nassistant: Yes?\nuser: 1 2", "Count. Add.", "3")
    ]


def test_named_columns_and_a_target_column_come_before_a_recognised_format(load, write):
    assert pairs(load(jsonl([{**OBJECTS[0], "target": "t"}]))) == [("1 2", "t")]
    write("named.jsonl", jsonl(OBJECTS))
    named = {"train": "named.jsonl", "input": "instruction", "target": "output"}
    assert pairs(load(jsonl(OBJECTS), **named)) == [("Add.", "3"), ("Name a pet.", "cat")]


def test_an_unanswered_conversation_can_be_skipped_and_is_counted(load):
    rows = [chat(("user", "a"), ("assistant", "b")), chat(("user", "c")), chat()]
    task = load(jsonl(rows), skip_incomplete=True)
    assert pairs(task) == [("a", "b")]
    assert task.notes[0] == "mine: in file, incomplete rows skipped: 2, first line 2."


HEADERLESS = {
    "a.csv": table(ROWS),
    "a.tsv": table(ROWS, delimiter="\t"),
    "excel.txt": table(ROWS, delimiter="\t").encode("utf-16"),
    "semicolons.csv": "\ufeff" + table([(), *ROWS, ("", "")], delimiter=";"),
    "stated.csv": "sep=|\r\n" + table(ROWS, delimiter="|"),
    "a.jsonl": jsonl(ROWS),
    "a.json": json.dumps(ROWS),
    "a.xlsx": xlsx(empty=[], data=[(), *ROWS]),
}


@pytest.mark.parametrize("name", HEADERLESS)
def test_numbered_columns_need_no_header(load, name):
    assert pairs(load(HEADERLESS[name], name, **NUMBERS)) == ROWS


def test_a_note_shows_the_first_row_in_case_it_is_a_header(load):
    task = load("id\ttext\tlabel\n1\t2\t3\n", input=[3, 1], target=2)
    assert pairs(task)[1] == ("column 3: 3 column 1: 1", "2")
    assert task.notes[1].endswith("so line 1 is an example: 'id', 'text', 'label'.")


def test_commas_and_quotes_in_a_file_with_tabs_are_text(load):
    assert pairs(load('"a, b\tc\nd, e"\tf\n', **NUMBERS)) == [('"a, b', "c"), ('d, e"', "f")]


@settings(
    max_examples=150, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_file_without_a_header_is_read_back(load, rows, delimiter, quoting):
    text = table([("x", "y"), *rows], delimiter=delimiter, quoting=quoting)
    assert pairs(load(text, **NUMBERS)) == [("x", "y"), *rows]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_parallel_files_are_paired_line_by_line(load, write, ending, encoding):
    source = ending.join(['"a", b\tc\u2028d', "", '{"é": 1}']).encode(encoding)
    write("a.en.gz", gzip.compress(b"x\ry\n\n007\n\n"))
    task = load(source, "a.de", test=PARALLEL)
    assert pairs(task) == [('"a", b\tc\u2028d', "x\ry"), ('{"é": 1}', "007")]
    assert task.notes[0] == "mine: in a.de and a.en.gz, blank rows skipped: 2."
    assert task.sources["mine/test/source"] == hashlib.sha256(source).hexdigest()


def test_parallel_files_never_slip_against_each_other(load, write):
    write("a.en", "x\ny\nz\n")
    with pytest.raises(InputError, match=r"a\.de has 2 lines, but .*a\.en has 3"):
        load("a\nb\n", "a.de", test=PARALLEL, skip_incomplete=True)
    with pytest.raises(InputError, match="line 2: the source is empty"):
        load("a\n\nc\n", "a.de", test=PARALLEL)
    task = load("a\n\nc\n", "a.de", test=PARALLEL, skip_incomplete=True)
    assert pairs(task) == [("a", "x"), ("c", "z")]


HEADER = ("input", "target")


def test_a_workbook_is_read_like_a_csv_file(load):
    rows = [("Export",), (), (None, "Target", "Input"), *((None, b, a) for a, b in ROWS)]
    content = xlsx(about=[("Notes",)], data=[*rows, (), rows[2]], empty=[])
    task = load(edited(content, r'dimension ref="A1:C\d"', 'dimension ref="A1:A1"'))
    assert pairs(task) == ROWS
    assert task.notes[0] == (
        "mine: in file, sheets skipped because they lack the columns: about; rows skipped above "
        "the header: 1; blank rows skipped: 1; repeated headers skipped: 1."
    )


def test_a_cell_gives_the_value_that_it_stores(load):
    day = datetime.datetime(2024, 2, 1)
    rows = [(7, 0.1 + 0.2), (True, "a_x000D_\nb"), (day, day.replace(hour=9)), ("c", "=1+1")]
    task = load(edited(xlsx(data=[HEADER, *rows]), r"</f><v ?(/>|></v>)", "</f><v>2</v>"))
    assert pairs(task) == [
        ("7", "0.3"),
        ("true", "a\nb"),
        ("2024-02-01", "2024-02-01 09:00:00"),
        ("c", "2"),
    ]
    assert task.notes[0].endswith("without their display format: 2, first A4 as 2024-02-01.")


def test_each_split_can_be_a_sheet_of_one_workbook(load):
    content = xlsx(Train=[HEADER, (1, "x"), (2, "y")], Test=[HEADER, *ROWS])
    sheets = {split: {"file": "file", "sheet": split} for split in ("train", "test")}
    task = load(content, **sheets)
    assert pairs(task) == ROWS and len(task.train + task.valid) == 2


def test_the_size_limit_counts_a_workbook_uncompressed(load, monkeypatch):
    content = xlsx(data=[HEADER, *ROWS])
    monkeypatch.setattr(records, "MAX_BYTES", len(content))
    with pytest.raises(InputError, match="file is too large"):
        load(content)


IMAGE = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {}}]
CALL = {"role": "assistant", "content": "a", "tool_calls": [{"id": "1"}]}
REFUSED = {
    "unanswered": (jsonl([chat(("assistant", "a"), ("user", "b"))]), {}, "from 'user', is empty"),
    "unasked": (jsonl([chat(("system", "a"), ("assistant", "b"))]), {}, "user's message is empty"),
    "image": (jsonl([chat(("user", IMAGE))]), {}, "line 1, messages 1: only text is supported"),
    "tool-call": (jsonl([{"messages": [CALL]}]), {}, "tool calls are not supported"),
    "no-role": (jsonl([{"messages": ["a", "b"]}]), {}, "expected an object with `role`"),
    "odd-role": (jsonl([chat(("sytem", "a"))]), {}, "unknown role 'sytem'"),
    "no-content": (jsonl([{"messages": [{"role": "user", "text": "a"}]}]), {}, "no `content`"),
    "no-list": (jsonl([{"messages": "a"}]), {}, "expected a list of messages"),
    "history": (jsonl([{**OBJECTS[0], "history": ["a"]}]), {}, "[instruction, output] pairs"),
    "no-output": (table([*ALPACA, ["a", "b", ""]]), {}, "line 4: output is empty"),
    "no-header": ("a\tb\n", {}, "to their numbers if there is no header"),
    "ambiguous": ("a, b;c\nd, e;f\n", NUMBERS, "could be separated by ',' or ';'"),
    "ragged": ("a, b\tc\nd, e\n", NUMBERS, "line 2: 1 fields, where the first row has 2"),
    "bare-comma": ("a,b\nc, d,e\n", NUMBERS, "line 2: 3 fields"),
    "title": ("Export\na,b\n", NUMBERS, "'Export', has no column 2"),
    "empty-cell": ("a,b\nc,\n", NUMBERS, "line 2: column 2 is empty"),
    "numbered-objects": (jsonl(OBJECTS), NUMBERS, "the columns have names"),
    "numbered-parquet": (parquet(OBJECTS), NUMBERS, "the columns have names"),
    "two-sheets": (xlsx(a=[HEADER], b=[HEADER]), {}, "the sheets 'a', 'b' all have the columns"),
    "no-sheet": (xlsx(a=[]), {"test": {"file": "faulty", "sheet": "b"}}, "no sheet 'b'"),
    "not-a-workbook": ("a,b\n", {"test": {"file": "faulty", "sheet": "b"}}, "not an Excel"),
    "sheet-header": (xlsx(a=[("input", "label")]), {}, "The closest is 'input, label'"),
    "short-row": (xlsx(a=[HEADER, ("x",)]), {}, "sheet a, row 2: target is empty"),
    "error-cell": (xlsx(a=[HEADER, ("x", "#NAME?")]), {}, "cell B2 holds the error #NAME?"),
    "formula": (xlsx(a=[HEADER, ("=C2", "=D2")]), {}, "cell A2 holds a formula without a result"),
    "cut-workbook": (xlsx(a=[HEADER])[:-99], {}, "not a readable Excel workbook"),
}


@pytest.mark.parametrize(("content", "changes", "cause"), REFUSED.values(), ids=REFUSED)
def test_an_error_names_the_file_and_the_cause(load, content, changes, cause):
    with pytest.raises(InputError) as error:
        load(content, "faulty", **changes)
    assert all(part in str(error.value) for part in ("task mine", "faulty", cause))


def rated(reply, weight=None, **rating):
    last = {"role": "assistant", "content": reply, "weight": weight}
    return {"messages": [{"role": "user", "content": "q"}, last], **rating}


@pytest.mark.parametrize(
    "content",
    [
        jsonl([rated("good", label=True), rated("bad", label=False)]),
        parquet([rated("good", kto_tag=True), rated("bad", kto_tag=False)]),
        jsonl([rated("good", weight=1), rated("bad", weight=0)]),
        "instruction,output,label\nq,good,TRUE\nq,bad,FALSE\n",
    ],
    ids=["label", "kto_tag", "weight", "csv"],
)
def test_a_reply_that_is_rated_as_bad_is_no_target(load, content):
    task = load(content)
    assert pairs(task) == [("q", "good")] and "rated as bad: 1" in str(task.notes)


def test_a_label_of_0_is_refused_until_the_task_says_what_it_is(load):
    content = jsonl([rated("good", label=1), rated("bad", label=0)])
    with pytest.raises(InputError, match=r"line 2: the label 0 .* `label_is_rating`"):
        load(content)
    assert len(load(content, label_is_rating=True).test) == 1
    assert len(load(content, label_is_rating=False).test) == 2


@pytest.mark.parametrize(
    "part", [{"type": "text", "value": "4"}, {"type": "output_text", "text": "4"}]
)
def test_the_text_of_a_part_may_have_another_key(load, part):
    assert pairs(load(jsonl([rated([part])]))) == [("q", "4")]


def test_tabs_in_a_parallel_target_are_refused_until_the_task_says_what_they_are(load, write):
    write("a.de", "x\ny\n"), write("a.en", "a\t\nb\tc\n")
    with pytest.raises(InputError, match=r"a.en, line 2 has a tab.*`target_tabs: references`"):
        load("", test=PARALLEL)
    assert pairs(load("", test=PARALLEL, target_tabs="references")) == [
        ("x", "a"),
        ("y", "b", "c"),
    ]
    assert pairs(load("", test=PARALLEL, target_tabs="text")) == [("x", "a"), ("y", "b\tc")]
