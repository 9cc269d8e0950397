"""Checks against the real data sets. They are skipped unless `TRIALTREE_DATA_DIR` is set."""

import json
from collections import Counter
from itertools import groupby
from urllib.parse import urlsplit

import pytest

from trainables.data import files, formats, squad, tasks, woz
from trainables.metrics import lifelong, sql
from trialtree import Setup

pytestmark = pytest.mark.slow

# The published sizes of each whole split, and of the subsets that the papers use.
SIZES = {
    "e2e": ([42061, 4672, 4693], [6000, 2000, 2000]),
    "res": ([6228, 1039, 1039], [6228, 1039, 1039]),
    "hotel": ([6446, 1075, 1075], [6446, 1075, 1075]),
    "tv": ([8442, 1407, 1407], [8442, 1407, 1407]),
    "laptop": ([15888, 2649, 2649], [7944, 2649, 2649]),
    "woz": ([2536, 830, 1646], [2536, 830, 1646]),
    "sql": ([56355, 8421, 15878], [6525, 8421, 15878]),
    "cnn": ([287113, 13368, 11490], [6604, 2250, 2250]),
    "sst": ([6920, 872, 1821], [6920, 872, 1821]),
    "srl": ([6414, 2183, 2201], [6414, 2183, 2201]),
}
PARTIAL = {"sql": [1000, 100, 100], "cnn": [800, 100, 100]}


@pytest.fixture(scope="module")
def real(data_dir, tmp_path_factory):
    return Setup(home=tmp_path_factory.mktemp("home"), data_dir=data_dir)


def load(name, setup, rows=None, seed=0):
    return tasks.load(name, setup, train_rows=rows, eval_rows=rows, allow_partial=True, seed=seed)


@pytest.mark.parametrize("name", [name for name in tasks.NAMES if name != "squad"])
def test_sizes_and_checksums_are_the_published_ones(real, name):
    task, facts = load(name, real), json.loads(json.dumps(tasks.describe(name, real)))
    whole, drawn = (PARTIAL[name],) * 2 if facts["partial"] else SIZES[name]
    assert list(facts["counts"].values()) == whole
    assert [len(task.train), len(task.valid), len(task.test)] == drawn
    assert len(task.notes) == facts["partial"]
    spec = tasks._SPECS[name]
    for split in (spec.partial if facts["partial"] else spec.full).files.values():
        for file in split:
            assert file.member or file.sha256 in (None, task.sources[file.path])


def test_squad_has_the_published_sizes_and_no_article_in_two_splits(real):
    (file,) = squad.SQUAD.files["test"]
    path = files.find(file, real)
    dev = list(squad.read([path], "test"))
    assert files.sha256(path) == file.sha256
    assert len(dev) == 10570 and sum(len(row["answers"]) for row in dev) == 34726
    assert len({row["context"] for row in dev}) == 2067
    assert len(formats.json_value(path)["data"]) == len(set(map(squad.article, dev))) == 48

    task, facts = load("squad", real, rows=10**6), tasks.describe("squad", real)
    assert sum(facts["counts"].values()) == 10570 + (0 if facts["partial"] else 87599)
    contexts = [{row["context"] for row in rows} for rows in (task.train, task.valid, task.test)]
    assert sum(map(len, contexts)) == len(set.union(*contexts))
    assert not set(map(squad.article, task.train)) & set(map(squad.article, task.valid))
    assert {len(row["answers"]) for row in task.train} == {1}
    assert max(len(row["answers"]) for row in task.test) > 1


def test_srl_has_the_published_sentences_and_its_answers_are_their_spans(real):
    task = load("srl", real)
    for rows, sentences in [(task.train, 1174), (task.valid, 392), (task.test, 393)]:
        assert len(list(groupby(row["context"] for row in rows))) == sentences
        assert sum(row["answers"][0] in row["context"] for row in rows) > 0.995 * len(rows)


@pytest.mark.parametrize("name", ["e2e", "sql", "woz", "cnn", "sst"])
def test_gold_answers_score_100_where_there_is_one_reference(real, name):
    task = load(name, real, rows=500)
    gold = [row["answers"][0] for row in task.test]
    assert lifelong.compute(task.metric, gold, task.test)["score"] == 100


def test_gold_queries_parse_to_their_forms(real):
    task = load("sql", real)
    if not task.notes:
        pytest.skip("known to hold only for the partial data")
    for row in task.train + task.valid + task.test:
        meta = row["meta"]
        assert sql.parse(row["answers"][0], meta["columns"]) == sql.form(**meta["form"])


def test_draws_are_nested_and_depend_on_the_seed(real):
    small, large, other = load("tv", real, 20), load("tv", real, 50), load("tv", real, 20, seed=1)
    assert all(row in large.train for row in small.train)
    assert all(row in large.test for row in small.test)
    assert small.train != other.train


def test_woz_subsets_keep_whole_dialogues(real):
    drawn = load("woz", real, 16).test
    chosen = {row["meta"]["dialogue"] for row in drawn}
    assert drawn == [row for row in load("woz", real).test if row["meta"]["dialogue"] in chosen]
    assert 16 <= len(drawn) < 32


def test_no_article_is_in_two_splits(real):
    task = load("cnn", real)
    splits = [{row["context"] for row in rows} for rows in (task.train, task.valid, task.test)]
    assert max(Counter(text for split in splits for text in split).values()) == 1


def test_a_download_from_a_mirror_gives_the_same_task(real, mirror, tmp_path):
    for (file,) in woz.WOZ.files.values():
        with files.open_bytes(files.find(file, real)) as stream:
            mirror.bodies[urlsplit(file.url).path] = stream.read()
    tasks.check(["woz"], Setup(tmp_path), allow_partial=False)
    assert len(mirror.requests) == 3
    assert load("woz", Setup(tmp_path)) == load("woz", real)
