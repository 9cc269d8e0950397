import gzip

import pytest

from trainables.commongen import commands, corpus, subsets, synthetic
from trainables.commongen.concepts import sentences
from trainables.commongen.study import Continual, Data, build
from trialtree import InputError, Setup


def test_files_are_read_into_concept_sets(setup):
    loaded = corpus.load(setup)
    assert {n: s.sets for n, s in loaded.items()} == {
        n: s.sets for n, s in synthetic.splits().items()
    }


def test_gzip_windows_line_ends_and_stray_spaces_change_nothing(setup):
    path = setup.data_dir / "commongen" / "valid_trg.txt"
    text = "\ufeff" + path.read_text().replace("\n", " \r\n") + "\r\n"
    path.unlink()
    path.with_suffix(".txt.gz").write_bytes(gzip.compress(text.encode()))
    assert corpus.load(setup)["valid"].sets == synthetic.splits()["valid"].sets


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"one\ntwo", "has 72 lines but .* has 2"),
        (b"\n", "valid_trg.txt is empty"),
        (b"one\n\ntwo", "line 2: the line is blank"),
        (b"one\ncaf\xe9", "line 2: not UTF-8"),
    ],
)
def test_a_broken_file_is_refused(setup, content, message):
    (setup.data_dir / "commongen" / "valid_trg.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        corpus.load(setup)


def test_the_test_references_are_never_among_the_downloads(setup, monkeypatch):
    asked = []

    def locate(wanted, _):
        asked.extend(wanted)
        return [setup.data_dir / file.path for file in wanted]

    monkeypatch.setattr(corpus.files, "locate", locate)
    assert not corpus.load(Setup(setup.home))["test"].has_references
    assert len(asked) == 5
    assert not any("test_trg" in file.url for file in asked)


def test_few_shot_draws_are_nested_and_differ_by_seed():
    train = synthetic.splits()["train"].sets
    small, large = subsets.draw_rows(train, 16, seed=1), subsets.draw_rows(train, 32, seed=1)
    assert len(sentences(small)) == 16
    assert small == large[:16] != subsets.draw_rows(train, 16, seed=2)
    references = {tuple(s["concepts"]): s["references"] for s in train}
    assert all(row["references"][0] in references[tuple(row["concepts"])] for row in large)


def test_the_real_data_has_the_sizes_of_table_8(data_dir, tmp_path):
    description = commands.describe(Setup(tmp_path, data_dir))
    assert description["rows"] == {"train": 67389, "valid": 4018, "test": 6042}
    assert description["concept_sets"] == {"train": 32651, "valid": 993, "test": 1497}
    assert all(description["sources"][f.path] == f.sha256 for f in corpus.FILES.values())


def test_the_continual_split_is_table_9_and_leaks_nothing(data_dir, tmp_path):
    splits = corpus.load(Setup(tmp_path, data_dir))
    if not splits["test"].has_references:
        pytest.skip("needs CommonGen's test references")
    study, _ = build(Data(continual=Continual()), *splits.values())
    assert [
        [len(sentences(part.load())) for part in (domain.train, domain.valid, domain.scored)]
        for domain in study.domains
    ] == [[5867, 1819, 2170], [5352, 1137, 2993], [3436, 1062, 3049]]

    held_out = study.domains[0].scored.load()
    trained = [entry for domain in study.domains for entry in domain.train.load()]
    assert set(sentences(held_out)).isdisjoint([*sentences(trained), *study.sentences.load()])
    assert {frozenset(s["concepts"]) for s in held_out}.isdisjoint(
        frozenset(s["concepts"]) for s in trained
    )
