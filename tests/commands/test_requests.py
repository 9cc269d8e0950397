import json
import pkgutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from tests.harness import ROOT
from trialtree.commands import requests
from trialtree.commands.requests import REQUESTS, Answer, ReportRequest, Request, SweepRequest
from trialtree.report.document import Cell, Picture, Report, Table


def test_each_request_names_the_function_that_takes_it():
    for kind in REQUESTS.values():
        function = pkgutil.resolve_name(f"trialtree.commands.{kind.function}")
        assert list(typing.get_type_hints(function).values()) == [kind, Answer]


@pytest.mark.parametrize(
    "sent",
    [
        SweepRequest(name="caf\udce9.yaml", home=Path("a b"), only=("seed=1",), share=False),
        SweepRequest(name="s", max_gpu_hours=float("inf"), data_dir=Path("caf\udce9")),
        ReportRequest(name="a", others=("b",), imports=(Path("c.csv"),), format="tex"),
        requests.ListRequest(),
    ],
)
def test_a_request_survives_json(sent):
    assert Request.from_json(sent.to_json()) == sent


def test_an_answer_survives_json():
    table = Table("results", "T", ["a"], [[Cell("1", values={"": 1, "n": 0.5})]], 0, [], {0: "x"})
    blocks = ["Text.", table, Picture("a.png", "A")]
    for answer in (Answer(document=Report("R", blocks)), Answer(error="caf\udce9", status=2)):
        assert Answer.from_json(answer.to_json()) == answer


@pytest.mark.slow
def test_another_process_gets_the_answer_or_the_error_as_data(tmp_path, monkeypatch):
    def ask(request):
        (tmp_path / "request").write_text(request.to_json())
        command = [sys.executable, "-m", "trialtree.commands", tmp_path / "request"]
        done = subprocess.run([*command, tmp_path / "answer"], cwd=ROOT, capture_output=True)
        answer = Answer.from_json((tmp_path / "answer").read_text())
        logged = f"Error: {answer.error}\n".encode() if answer.error else b""
        assert (done.stdout, done.returncode) == (b"", answer.status)
        assert done.stderr.endswith(logged)
        return answer

    assert "bart_main" in json.dumps(ask(requests.ListRequest()).data)
    refused = ask(SweepRequest(name="bart_main", home=tmp_path, max_time="soon"))
    assert refused.status == 2 and refused.error.startswith("--max-time is 'soon'")
    monkeypatch.setenv("TRIALTREE_DATA_DIR", str(tmp_path / "of the node"))
    refused = ask(SweepRequest(name="bart_main", home=tmp_path / "home"))
    assert "of the node does not exist" in refused.error
