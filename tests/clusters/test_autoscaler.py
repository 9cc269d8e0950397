import pytest

from tests.clusters import sealed


@pytest.mark.faults
def test_a_job_grows_the_cluster_outlives_a_node_and_leaves_it_empty(tmp_path):
    if not sealed.possible():
        pytest.skip("needs `unshare`, `ip`, and the right to make namespaces")
    assert sealed.run("tests.clusters.autoscaler", tmp_path, "brief") == 0
