import os
import sys

import pytest

from tests.end_to_end.terminal import Terminal
from tests.steps.scripts import Scripts


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    """A project folder. The sweep's command runs outside it, with our environment activated."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    monkeypatch.chdir(tmp_path)
    return Scripts(tmp_path / "project", tmp_path / "home")


@pytest.fixture
def run(scripts, mlflow_uri):
    """Runs commands in the project's folder."""
    variables = {"MLFLOW_TRACKING_URI": mlflow_uri, "TRIALTREE_HOME": scripts.home}
    return Terminal(scripts.path, variables)
