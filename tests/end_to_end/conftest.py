import pytest

from tests.end_to_end.terminal import MODELS, Terminal


@pytest.fixture(scope="session")
def tracking(mlflow_uri):
    return {"MLFLOW_TRACKING_URI": mlflow_uri}


@pytest.fixture
def run(tmp_path, tracking):
    return Terminal(tmp_path, tracking)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory, tracking, warm_home):
    """Return a terminal for the shipped demos. To save time, it hides Java."""
    folder = tmp_path_factory.mktemp("shipped")
    return Terminal(folder, tracking | {"TRIALTREE_HOME": warm_home(), "PATH": folder}, MODELS)
