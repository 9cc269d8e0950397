"""A search that a limit or Ctrl-C stops reports what it has."""

import pytest

from tests.end_to_end.terminal import Terminal
from trialtree.sites.budget import Limits

pytestmark = pytest.mark.slow


def test_ctrl_c_prints_and_stores_the_points_so_far_and_the_search_resumes(bowl):
    home, flag = bowl.parent, bowl.with_name("interrupt")
    run = Terminal(home, {"TRIALTREE_HOME": home})
    options = ["--set=search.space={width: [4, 8, 12, 16]}", f"--set=config.interrupt={flag}"]
    options += ["--set=search.confirm_seeds=0", "--json"]
    flag.touch()
    stopped = run("sweep", bowl, *options, status=130)
    found = stopped.json["search"]["variants"]["default"]
    assert stopped.json["stopped_by"] == "Ctrl-C" and found["best"]["params"] == {"width": 8}
    assert [point["status"] for point in found["points"]] == ["complete"] * 2 + ["stopped"] * 2
    for text in (stopped.err, run("report", "hill").out):
        assert "The best points" in text and "stopped by Ctrl-C" in text
    flag.unlink()
    resumed = run("sweep", bowl, *options).json["search"]["variants"]["default"]
    assert resumed["best"]["params"] == {"width": 16}


def test_a_search_that_is_stopped_at_once_still_has_every_earlier_result(bowl, search):
    rates = "search.space={lr: [5, 6, 7, 8, 0.1, 0.2]}"
    settings = (rates, "search.sampler=tpe", "variants={a: {}, b: {width: 8}}")
    search(*settings)
    stopped = search(*settings, limits=Limits(seconds=0))
    assert [len(branch.complete) for branch in stopped.branches.values()] == [2, 2]
