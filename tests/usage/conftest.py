import pytest

from tests.usage.commands import Terminal


@pytest.fixture(scope="session")
def tracking(tmp_path_factory):
    """One database for all these tests, since making MLflow's tables takes seconds."""
    return {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"}


@pytest.fixture
def run(tmp_path, tracking):
    return Terminal(tmp_path, tracking)


@pytest.fixture(scope="session")
def shipped(tmp_path_factory, tracking, warm_home):
    """For the shipped demos, with one home. Java is hidden, as METEOR is slow to start."""
    folder = tmp_path_factory.mktemp("shipped")
    return Terminal(folder, tracking | {"TRIALTREE_HOME": warm_home(), "PATH": folder})
