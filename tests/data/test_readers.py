"""The reader of each shipped task, tested on tiny synthetic files."""

import gzip
import io
import json
import socket
from dataclasses import replace
from urllib.parse import urlsplit

import pyarrow
import pyarrow.parquet
import pytest

from trainables.data import cnn, tasks
from trialtree import InputError, Setup

E2E = ["e2e/trainset.csv", "e2e/devset.csv", "e2e/testset_w_refs.csv"]
TV = [f"rnnlg/tv/{split}.json" for split in ("train", "valid", "test")]
WOZ = [f"woz/woz_{split}_en.json" for split in ("train", "validate", "test")]
SQL = [f"wikisql/{split}.jsonl" for split in ("train", "dev", "test")]
TABLES = [name.replace(".jsonl", ".tables.jsonl") for name in SQL]
SQL_PARTS = [f"wikisql/with_columns/{split}.jsonl" for split in ("train", "valid", "test")]
SST = [f"sst/{split}_binary_sent.csv" for split in ("train", "dev", "test")]
SRL = [f"qa_srl/wiki1.{split}.qa" for split in ("train", "dev", "test")]
SQUAD = ["squad/train-v1.1.json", "squad/dev-v1.1.json"]
SHARDS = [file.path for split in cnn.CNN.files.values() for file in split]

CSV = 'mr,ref\nNA,007\nNone,"Café, £5\nor less"\n'
TABLE = json.dumps({"id": "t", "header": ["Town", "Size, km", "Mayor"]})
RECORD = json.dumps(
    {
        "text": "table: 1-2\ncolumns: Town, Size, km, Mayor\nQ: How big?\n"
        "A: SELECT MAX Size, km FROM 1-2 WHERE Mayor = 'O'Hara AND Son' AND Size, km > 2.5"
    }
)


def question(table="t", sel=1):
    sql = {"sel": sel, "agg": 1, "conds": [[2, 0, "O'Hara AND Son"], [1, 1, 2.5]]}
    return json.dumps({"table_id": table, "question": "How big?", "sql": sql})


def parquet(**columns):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), data)
    return data.getvalue()


@pytest.fixture
def load(local, write):
    def load(name, contents, allow_partial=False):
        for path, content in contents.items():
            write(path, content)
        return tasks.load(
            name, local, train_rows=None, eval_rows=None, allow_partial=allow_partial
        )

    return load


def pairs(rows):
    return [(row["context"], row["answers"]) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "\n" + CSV.replace("007\n", "007\n\n,\n \n") + "\n",
        CSV.encode("utf-16"),
        'Ref; MR\n007; NA\n"Café, £5\nor less"; None',
    ],
    ids=["clean", "bom-crlf", "blank-rows", "utf-16", "semicolons"],
)
def test_csv_cells_stay_text_however_the_file_was_saved(load, content):
    task = load("e2e", dict.fromkeys(E2E, content))
    assert pairs(task.test) == [("NA", ["007"]), ("None", ["Café, £5\nor less"])]


def test_loading_opens_no_connection_and_caches_under_the_home(load, local, monkeypatch, capsys):
    calls = []

    def refuse(*args, **kwargs):
        calls.append(args)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    load("e2e", {f"{name}.gz": gzip.compress(CSV.encode()) for name in E2E})
    assert calls == [] and capsys.readouterr() == ("", "")
    assert len(list(local.home.rglob("*.arrow"))) == 3
    assert len(list(local.data_dir.rglob("*.*"))) == 3


def test_an_edited_file_is_read_again(local, write):
    write(E2E[1], "mr,ref\na,one two\n")
    assert tasks.score("e2e", ["one two"], "valid", local)["score"] == 100
    write(E2E[1], "mr,ref\na,something else\n")
    assert tasks.score("e2e", ["one two"], "valid", local)["score"] == 0


def test_rnnlg_texts_are_two_training_rows_or_two_references(load):
    content = '\ufeff### (c)\r\n#\r\n\r\n[["inform(a=b)", "# card -s", "A+ set."]]'
    task = load("tv", dict.fromkeys(TV, content))
    assert pairs(task.train) == [("inform(a=b)", ["# card -s"]), ("inform(a=b)", ["A+ set."])]
    assert pairs(task.test) == [("inform(a=b)", ["# card -s", "A+ set."])]
    assert "tv has only 2 train rows, not 8,442." in task.notes


def test_woz_answers_are_changes_of_state(load):
    def turn(transcript, acts, informs, requests=()):
        beliefs = [{"act": "request", "slots": [["slot", slot]]} for slot in requests]
        beliefs += [{"act": "inform", "slots": [pair]} for pair in informs.items()]
        return {"transcript": transcript, "system_acts": acts, "belief_state": beliefs}

    later = {"food": "greek", "area": "north"}
    turns = [
        turn("Thai,  North", [], {"food": "thai", "area": "north"}),
        turn("Greek", ["area", ["food", "thai"]], later, ["phone"]),
        turn("Where?", [], later, ["address", "postcode"]),
        turn("Bye", [], later),
    ]
    dialogues = [{"dialogue": turns}, {"dialogue": turns[-1:]}]
    task = load("woz", dict.fromkeys(WOZ, json.dumps(dialogues)))
    assert pairs(task.test) == [
        ("thai, north", ["food: thai, area: north;"]),
        ("area, food: thai -- greek", ["food: greek; phone"]),
        ("where?", ["; address, postcode"]),
        ("bye", ["none"]),
        ("bye", ["food: greek, area: north;"]),
    ]
    assert [row["meta"]["dialogue"] for row in task.test] == [0, 0, 0, 0, 1]


def test_sst_labels_become_words(load):
    task = load("sst", dict.fromkeys(SST, 'label,sentence\n0,Dull  Stuff.\n1,"Fun, really"\n'))
    assert pairs(task.test) == [("dull stuff.", ["negative"]), ("fun, really", ["positive"])]
    assert task.test[0]["question"] == "is this review negative or positive?"


def test_srl_is_detokenised_and_trains_on_the_first_answer(load):
    block = (
        "WIKI1_1\t1\nAnn 's `` team '' did n't hit .308 , but won $ 5 - 6 % .\n9\twon\t1\n"
        "who\t_\t_\twon\tsomething\t_\t_\t?\tAnn 's `` team '' ### team\n\n"
    )
    task = load("srl", dict.fromkeys(SRL, block * 2))
    context = "ann's team didn't hit .308, but won $5-6%."
    assert pairs(task.train) == [(context, ["ann's team"])] * 2
    assert pairs(task.test) == [(context, ["ann's team", "team"])] * 2
    assert task.test[0]["question"] == "who won something?"


def test_squad_validates_on_training_articles_and_tests_on_dev(load):
    def articles(names):
        qas = [{"id": "a", "question": "Who?", "answers": [{"text": "Ann"}, {"text": "she"}]}]
        paragraphs = [[{"context": f"{n} {part}", "qas": qas} for part in "AB"] for n in names]
        return json.dumps({"data": [{"paragraphs": own} for own in paragraphs]})

    task = load("squad", {SQUAD[0]: articles(range(20)), SQUAD[1]: articles(["Dev"])})
    assert pairs(task.test) == [("dev a", ["ann", "she"]), ("dev b", ["ann", "she"])]
    train, valid = ({r["context"].split()[0] for r in rows} for rows in (task.train, task.valid))
    assert (len(task.train), len(task.valid), len(train | valid)) == (36, 4, 20)
    assert not train & valid and task.train[0]["answers"] == ["ann"]


@pytest.mark.parametrize("full", [True, False])
def test_both_wikisql_formats_give_one_example_and_the_full_data_wins(load, full):
    contents = dict.fromkeys(SQL_PARTS, RECORD)
    if full:
        contents |= dict.fromkeys(SQL, question() + "\r\n\r\n") | dict.fromkeys(TABLES, TABLE)
    task = load("sql", contents, allow_partial=True)
    conditions = [["mayor", "=", "o'hara and son"], ["size, km", ">", "2.5"]]
    assert task.test == [
        {
            "context": "the table has columns town, size, km, mayor and key words max, min, "
            "count, sum, avg, =, >, <, op, select, where, and, col, table, caption, page, "
            "section, op, cond, question, agg, aggops, condops-- how big?",
            "question": "what is the translation from english to sql?",
            "answers": [
                "select max size, km from table where mayor = o'hara and son and size, km > 2.5"
            ],
            "meta": {
                "columns": ["town", "size, km", "mayor"],
                "form": {"aggregate": "max", "column": "size, km", "conditions": conditions},
            },
        }
    ]
    assert set(task.sources) == set(SQL + TABLES if full else SQL_PARTS)
    assert any("partial data" in note for note in task.notes) != full


def test_partial_data_needs_allow_partial_and_the_error_lists_all_missing_files(local, write):
    for name in SQL_PARTS:
        write(name, RECORD)
    tasks.check(["sql"], local, allow_partial=True)
    with pytest.raises(InputError) as error:
        tasks.check(["sql", "woz", "tv"], local, allow_partial=False)
    for part in ["data.tar.bz2", "--set config.data.allow_partial=true", *SQL, *WOZ, *TV]:
        assert part in str(error.value)


def test_scores_on_partial_data_are_labelled(local, write, capsys):
    write(SQL_PARTS[2], RECORD)
    assert tasks.score("sql", ["select town from table"], "test", local) == {"score": 0}
    assert "partial data" in capsys.readouterr().err


def test_cnn_is_downloaded_in_full_and_read_from_its_shards(tmp_path, mirror, monkeypatch):
    # Made-up shards can't have the real ones' checksums.
    files = {s: tuple(replace(f, sha256=None) for f in fs) for s, fs in cnn.CNN.files.items()}
    spec = replace(tasks._SPECS["cnn"], full=replace(cnn.CNN, files=files))
    monkeypatch.setitem(tasks._SPECS, "cnn", spec)
    for number, file in enumerate(file for split in files.values() for file in split):
        body = parquet(article=[f"Story\u00a0{number}"], highlights=["A ﬁre\n\nIt is out ."])
        mirror.bodies[urlsplit(file.url).path] = body
    task = tasks.load("cnn", Setup(tmp_path), train_rows=3, eval_rows=1, allow_partial=True)
    assert pairs(task.train + task.valid + task.test) == [
        (f"story {number}.", ["a fire. it is out ."]) for number in range(5)
    ]
    assert task.notes == () and len(mirror.requests) == 5


@pytest.mark.parametrize(
    ("name", "paths", "content", "cause"),
    [
        ("e2e", E2E, "MR\na\n", "must name the columns mr, ref"),
        ("e2e", E2E, "mr,ref\n", "has no rows"),
        ("e2e", E2E, "mr,ref\na,b\na,b,c\n", "line 3: 3 fields"),
        ("e2e", E2E, "mr,ref\na,\n", "line 2: ref is empty"),
        ("e2e", E2E, 'mr,ref\na,"b\nc,d\n', "unexpected end of data"),
        ("e2e", E2E, "mr,ref\na,é\n".encode("latin-1"), "line 2: not UTF-8"),
        ("tv", TV, '#\n#\n[\n["a" "b"]]', "line 4: not valid JSON"),
        ("tv", TV, '[["a", "b", "c"], ["a", "b", null]]', "item 2, field 2"),
        ("sst", SST, "label,sentence\n2,a\n", "row 1: the label is '2'"),
        ("srl", SRL, "W\t1\na b\n0\ta\t1\nwho\t?\tb\tc\n", "line 4: expected a verb"),
        ("srl", SRL, "<html>\n<body>\n", "line 2: expected a verb"),
        ("squad", SQUAD, '{"data": [{"title": "a"}]}', "field data.0.paragraphs"),
        ("tv", TV, "{}", "expected a JSON list"),
        ("woz", WOZ, '[{"dialogue": [{}]}]', "item 1, field dialogue.0.transcript"),
        ("sql", SQL, question(table="u"), "line 1: the table u is not in"),
        ("sql", SQL, question(sel=-1), "column -1 is not in the range 0 to 2"),
        ("sql", SQL_PARTS, '\n{"text": "hello"}', "line 2: expected the lines"),
        ("cnn", SHARDS, "version https://git-lfs", "not a readable Parquet file"),
        ("cnn", SHARDS, parquet(article=["a"]), "expected the columns"),
        ("cnn", SHARDS, parquet(article=["a"], highlights=[None]), "row 1: highlights is not"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_error_names_the_malformed_file_and_the_cause(load, name, paths, content, cause):
    with pytest.raises(InputError) as error:
        load(name, dict.fromkeys(TABLES, TABLE) | dict.fromkeys(paths, content), True)
    assert paths[0] in str(error.value) and cause in str(error.value)


def test_bad_arguments_are_input_errors(local, write):
    write(E2E[1], CSV)
    with pytest.raises(InputError, match=r"Got 3 predictions.* has 2 rows"):
        tasks.score("e2e", ["a"] * 3, "valid", local)
    with pytest.raises(InputError, match="Did you mean 'hotel'"):
        tasks.check(["hotl"], local, allow_partial=True)
    with pytest.raises(InputError, match="train_rows must be at least 1"):
        tasks.load("e2e", local, train_rows=0, eval_rows=None, allow_partial=True)
