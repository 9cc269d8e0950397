"""The lines come from Ray's own code. `make autoscaler` has nodes that really fail."""

import pytest
from ray.autoscaler.v2.instance_manager.common import InstanceUtil
from ray.core.generated.instance_manager_pb2 import Instance, InstanceUpdateEvent

from tests.harness import eventually
from trialtree.sites.cluster import failed_nodes
from trialtree.sites.notice import Notice

STATUSES = {
    "+": "ALLOCATED",
    "!": "RAY_INSTALL_FAILED",
    "?": "ALLOCATION_TIMEOUT",
    "=": "RAY_RUNNING",
    "-": "TERMINATED",
}
ATTEMPT = """\
2026-01-02 03:04:05,678\tINFO updater.py:477 -- [6/7] Running setup commands
No space left
2026-01-02 03:04:05,678\tERR updater.py:185 -- New status: \x1b[1mupdate-failed\x1b[39m
2026-01-02 03:04:05,678\tERR updater.py:199 -- \x1b[31mFull traceback: Traceback:
click.exceptions.ClickException: SSH command failed.
\x1b[39m
"""


def lines(story):
    """Each word is a status and a node. A capital letter is a node of another type."""
    for sign, node in story.split():
        instance = Instance(instance_id=node, instance_type="cpu" if node.isupper() else "gpu")
        update = InstanceUpdateEvent(new_instance_status=STATUSES[sign], details=f"{node} broke")
        yield f"12:00 INFO x.py:1 -- {InstanceUtil.get_log_str_for_update(instance, update)}\n"


@pytest.mark.parametrize(
    ("story", "gives_up"),
    [
        ("+a !a +b !b", True),
        ("+a ?a +b ?b", True),
        ("+a !a +b +C =C !b", True),
        ("+a +b +c !a !b !c", False),
        ("+a +b !a +c =b !c", False),
        ("+a !a +B !B", False),
        ("+a -a +b -b +c -c", False),
    ],
)
def test_it_gives_up_when_a_failed_nodes_replacement_fails_too(story, gives_up):
    nodes = failed_nodes.FailedNodes()
    *before, last = map(nodes.verdict, lines(story))
    assert not any(before) and bool(last) == gives_up


def test_the_error_has_the_reason_and_ignores_earlier_sweeps(tmp_path, monkeypatch):
    monkeypatch.setattr(failed_nodes, "POLL_SECONDS", 0.01)
    (log := tmp_path / "monitor.log").write_text("".join(lines("+a !a +b !b")))
    (tmp_path / "monitor.out").write_text(2 * ATTEMPT + "The next node is up\n")
    with failed_nodes.watching(tmp_path, notice := Notice()):
        with log.open("a") as file:
            file.writelines(lines("+c !c +d !d"))
        error = str(eventually(lambda: notice.error))
    assert "type gpu" in error and "d broke" in error
    assert error.splitlines()[1:-1] == ["  No space left"] * 2
