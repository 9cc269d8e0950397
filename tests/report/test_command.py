"""The `trialtree report` command: its formats, options and errors."""

import csv
import io
import shlex

import pytest
import yaml

from tests.report.made import run_report, store_sweep

SPEC = {
    "variants": {"a": {}, "b": {}},
    "grid": {"order": ["x", "y"]},
    "seeds": [1, 2],
    "table": {"metrics": ["score"], "published": {"source": "S", "rows": {"a": {"x": 77.7}}}},
}


@pytest.fixture
def report(tmp_path, capsys):
    def trial(variant, order, seed):
        return {"score": 10 * (variant == "b") + seed, "other": 1 / 3}

    store_sweep(tmp_path, SPEC, trial)
    return lambda *arguments, **options: run_report(capsys, tmp_path, *arguments, **options)


@pytest.mark.parametrize("form", ["md", "tex", "csv", "html"])
def test_each_format_has_the_numbers_the_commit_the_data_and_a_command(report, form):
    text = report("made", "--format", form).replace("\\allowbreak{}", "")
    for part in ("11.5", "77.7", "c0de5 with uncommitted edits", "ab" * 32, "trialtree report"):
        assert part in text


def test_the_stated_command_makes_the_same_report(report):
    first = report("made", "--format", "csv", "--rows", "order", "--set", "table.reference=b")
    rows = list(csv.reader(io.StringIO(first)))
    assert rows[0][:5] == ["order", "a", "a sd", "a n", "a note"]
    assert rows[1][:4] == ["x", "1.5", "0.7071067811865476", "2"]
    assert "Differences from b in score" in first
    [command] = [shlex.split(row[1]) for row in rows if row[0] == "this report"]
    assert command[:2] == ["trialtree", "report"] and report(*command[2:]) == first


def test_flags_choose_metrics_and_trials_and_hide_other_metrics_published_values(report):
    found = report("made", "--json", "--metrics", "oth*", "--only", "seed=2")
    table = found["tables"][0]
    assert table["rows"][0][:4] == ["a", 1 / 3, None, 1] and "77.7" not in str(found)
    assert "This report covers 4 of the sweep's 8 trials." in table["notes"]


def test_an_edited_file_changes_the_report_but_not_its_trials(report, tmp_path):
    edited = {"trainable": "gone:run", "folder": "gone", "seeds": [9]}
    edited["profiles"] = {"paper": {"table": {"columns": ["variant"], "metrics": ["other"]}}}
    (tmp_path / "made.yaml").write_text(yaml.safe_dump(edited))
    table = report(tmp_path / "made.yaml", "--json")["tables"][0]
    assert table["title"].endswith("other") and table["rows"][0][:4] == ["x", 1 / 3, 0, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("maid", "Did you mean 'made'?"),
        ("made --profile demo", "has not run with the profile 'demo'"),
        ("made --metrics scor", "--metrics: no trial has 'scor'. Did you mean 'score'?"),
        ("made --rows oder", "made: table.rows: no axis 'oder'. Did you mean 'order'?"),
        ("made --rows order --columns order", "order is named twice"),
        ("made --only seed=3", "no seed '3'"),
        ("made --set seeds=[1]", "a report can change only"),
        ("made --set table.refrence=b", "Did you mean 'reference'?"),
        ("made --set claims.c.beter=b", "Did you mean 'better'?"),
        ("made --set table.details.d.row=order", "Did you mean 'rows'?"),
        ("made --json --format tex", "a format of its own"),
        ("made --output .", "can't write"),
        ("made --table result", "Did you mean 'results'?"),
        ("made --label a}b", "may contain only"),
        ("made made", "made is named twice"),
        ("made --effects --only variant=a --only order=x", "but one ran"),
        ("made --bootstrap", "Add --scorer MODULE:FUNCTION"),
        ("made --scorer math:none", "math has no 'none'"),
        ("made --scorer statistics:correlation", "no finished trial has both predictions/"),
    ],
)
def test_bad_input_is_reported_with_its_cause(report, arguments, cause):
    assert cause in report(*arguments.split(), status=2)


@pytest.mark.parametrize("form", ["md", "tex", "csv", "html"])
def test_output_replaces_only_an_unedited_report(report, tmp_path, form):
    path = tmp_path / f"paper.{form}"
    command = ("made", "--table", "results", "--output", path)
    report(*command)
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    second = ("--caption", "Second", "--only=variant=a")
    report(*command, *second)
    written = path.read_bytes()
    assert b"1.5" in written and b"11.5" not in written
    for own in (b"my paper", written.replace(b"1.5", b"9.5"), written + b"More text"):
        path.write_bytes(own)
        assert "--force" in report(*command, status=2) and path.read_bytes() == own
    report(*command, *second, "--force")
    assert path.read_bytes() == written


@pytest.mark.parametrize("form", ["md", "tex"])
def test_output_replaces_only_its_own_figures(tmp_path, capsys, form):
    spec, path = {"grid": {"lr": [1, 2]}}, tmp_path / f"r.{form}"
    for shift in (0, 1):
        store_sweep(tmp_path, spec, lambda lr, shift=shift, **_: {"score": lr + shift})
        run_report(capsys, tmp_path, "made", "--output", path)
    [figure] = (tmp_path / "r-figures").iterdir()
    figure.write_bytes(b"mine")
    assert figure.name in run_report(capsys, tmp_path, "made", "--output", path, status=2)
    assert figure.read_bytes() == b"mine"
