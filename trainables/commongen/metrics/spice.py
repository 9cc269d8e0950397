"""SPICE, computed by the official jar.

pycocoevalcap's own wrapper is not used because it downloads CoreNLP without asking.
"""

import json
import os
import re
import subprocess
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from trainables.commongen.metrics import java, tokens
from trainables.metrics import local

# The jar formats its results file with a JavaScript engine, which Java 15 dropped.
LAST_JAVA_WITH_JAVASCRIPT = 14


class Spice(local.TextMetric):
    """The mean F-score of scene graphs. `corenlp` is the folder with CoreNLP 3.6.0's two jars."""

    def _compute(
        self, predictions: list[str], references: list[list[str]], corenlp: str
    ) -> dict[str, float]:
        hypotheses, groups = tokens.tokenised(predictions, references)
        request = [
            {"image_id": index, "test": hypothesis, "refs": group}
            for index, (hypothesis, group) in enumerate(zip(hypotheses, groups, strict=True))
        ]
        with TemporaryDirectory() as scratch:
            source, results = Path(scratch, "input.json"), Path(scratch, "output.json")
            source.write_text(json.dumps(request))
            if (java.release() or 0) > LAST_JAVA_WITH_JAVASCRIPT:
                return {"spice": 100 * _from_summary(_run(Path(corenlp), str(source)))}
            _run(Path(corenlp), str(source), "-out", str(results), "-silent")
            return {"spice": 100 * _from_results(results, len(request))}


def _run(corenlp: Path, *arguments: str) -> str:
    spice = java.coco_folder("spice")
    jars = [
        spice / "spice-1.0.jar",
        corenlp / "stanford-corenlp-3.6.0.jar",
        corenlp / "stanford-corenlp-3.6.0-models.jar",
    ]
    path = os.pathsep.join(map(str, jars))
    done = subprocess.run(
        [*java.COMMAND, "-Xmx8G", "-cp", path, "edu.anu.spice.SpiceScorer", *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise RuntimeError(f"SPICE failed with CoreNLP from {corenlp}: {done.stderr[-1500:]}")
    return done.stdout


def _from_results(path: Path, expected: int) -> float:
    """Return the mean F-score in the jar's results file."""
    items = json.loads(path.read_text())
    if len(items) != expected:
        raise RuntimeError(f"SPICE scored {len(items)} of {expected} predictions")
    return fmean(item["scores"]["All"]["f"] for item in items)


def _from_summary(output: str) -> float:
    """Return the mean F-score in the jar's printed summary, which has three decimals."""
    match = re.search(r"f-score:\s*(\d\.\d+)", output)
    if match is None:
        raise RuntimeError(f"SPICE printed no score: {output[-500:]}")
    return float(match[1])
