"""Conditions, invalid points and several objectives in a search over a script."""

import pytest

from trialtree import InputError

SWEEP = """
command: python t.py {args:hydra} {out}
config: {optimiser: plain}
resources: {gpus: 0}
search:
  sampler: grid
  metric: eval_loss
  other_metrics: {words: minimize}
  space: {optimiser: [plain, heavy], momentum: [0.5, 0.9]}
  when: {momentum: {optimiser: heavy}}
"""
SCRIPT = """
import json, pathlib, sys
*words, out = sys.argv[1:]
loss = 1 - float(dict(word.split("=") for word in words).get("momentum", 0))
pathlib.Path(out, "metrics.json").write_text(json.dumps({"eval_loss": loss, "words": len(words)}))
"""


@pytest.fixture(autouse=True)
def script(hill):
    hill.write_text(SWEEP)
    hill.with_name("t.py").write_text(SCRIPT)


@pytest.mark.slow
def test_a_script_gets_a_parameter_only_where_its_condition_holds(search):
    found = search()
    assert [point.values for point in found.best(found.branches["default"])] == [
        [pytest.approx(0.1), 2],
        [0.5, 2],
        [1, 1],
    ]


def test_a_conditional_parameter_that_reaches_no_step_is_refused(source):
    with pytest.raises(InputError, match=r"space.momentum: .*momentum reaches no step"):
        source("command=python t.py {optimiser} {out}")
