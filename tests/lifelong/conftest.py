import shutil

import pytest

from tests.harness import inline


@pytest.fixture(scope="session")
def warm_home(tmp_path_factory):
    """Makes homes that hold the tiny model and nothing trained on a task."""
    first = tmp_path_factory.mktemp("warm")
    floor = ("variants={floor: {method: copy_input}}", "grid.order=[[tv]]", "seeds=[1]")
    inline("dmea_ablations", first, *floor)
    return lambda: shutil.copytree(first, tmp_path_factory.mktemp("home"), dirs_exist_ok=True)
