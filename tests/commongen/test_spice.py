"""Tests of the SPICE wrapper's input and output. The score needs CoreNLP, so it is untested."""

import json
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from trainables.commongen import commands
from trainables.commongen.metrics import java as jvm
from trainables.commongen.metrics import official, toolkit

pytestmark = pytest.mark.slow

SETS = [
    {"concepts": ["dog", "run"], "references": ["A dog runs.", "Dogs don't run."]},
    {"concepts": ["cat", "sit"], "references": ["The cat sits."]},
]
LINES = ["The dog runs.", "The dog runs.", "A cat."]

FAKE_JAVA = """\
import json, pathlib, sys
arguments = sys.argv[1:]
if arguments == ["-version"]:
    print('openjdk version "VERSION"', file=sys.stderr)
    sys.exit()
source = arguments[arguments.index("edu.anu.spice.SpiceScorer") + 1]
call = {"arguments": arguments, "input": json.load(open(source))}
pathlib.Path(__file__).with_name("call.json").write_text(json.dumps(call))
if "-out" in arguments:
    items = [{"image_id": i, "scores": {"All": {"f": f}}} for i, f in enumerate([0.5, 0.125])]
    pathlib.Path(arguments[arguments.index("-out") + 1]).write_text(json.dumps(items))
else:
    print("All tuples\\n  f-score:\\t0.313 (SPICE metric)\\n  precision:\\t0.400")
"""


@pytest.mark.parametrize(("version", "expected"), [("1.8.0_392", 31.25), ("17.0.15", 31.3)])
def test_what_the_jar_is_given_and_how_its_answer_is_read(
    tmp_path, monkeypatch, version, expected
):
    program = tmp_path / "java"
    program.write_text(f"#!{sys.executable}\n{FAKE_JAVA.replace('VERSION', version)}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert official.compute("spice", "/nlp", LINES, SETS) == pytest.approx({"spice": expected})
    call = json.loads((tmp_path / "call.json").read_text())
    assert call["input"] == [
        {"image_id": 0, "test": "The dog runs .", "refs": ["A dog runs .", "Dogs do n't run ."]},
        {"image_id": 1, "test": "A cat .", "refs": ["The cat sits ."]},
    ]
    jar, *corenlp = call["arguments"][call["arguments"].index("-cp") + 1].split(":")
    assert Path(jar).is_file()
    assert corenlp == [f"/nlp/{Path(file.path).name}" for file in toolkit.CORENLP]


@pytest.fixture
def bare_pycocoevalcap():
    if any((jvm.coco_folder("spice") / "lib").glob("stanford-corenlp-*")):
        pytest.skip("pycocoevalcap already holds CoreNLP")


def test_the_real_jar_starts_and_fails_only_because_corenlp_is_missing(
    tmp_path, java, bare_pycocoevalcap
):
    with pytest.raises(RuntimeError, match=r"(?s)SPICE failed.*edu.stanford.nlp"):
        official.compute("spice", str(tmp_path), LINES, SETS)


def test_corenlp_is_fetched_on_request_into_the_home(
    setup, tmp_path, monkeypatch, bare_pycocoevalcap
):
    archive = tmp_path / "mirror" / urlsplit(toolkit.CORENLP[0].url).path.lstrip("/")
    archive.parent.mkdir(parents=True)
    with zipfile.ZipFile(archive, "w") as zipped:
        for file in toolkit.CORENLP:
            zipped.writestr(file.member, file.path)
    monkeypatch.setattr(jvm, "release", lambda: 17)
    assert "trialtree data corenlp" in " ".join(toolkit.detect(setup).notes)

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TRIALTREE_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            folder = commands.fetch_corenlp(setup)["corenlp"]
        finally:
            server.shutdown()

    assert Path(folder) == setup.home / "data" / "corenlp"
    assert toolkit.detect(setup).ready["spice"] == folder
    assert not (setup.data_dir / "corenlp").exists()
