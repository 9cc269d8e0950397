import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def write_toy():
    def write(folder):
        shutil.copy(Path(__file__).with_name("toy.py"), folder)
        (folder / "toy.yaml").write_text(
            "trainable: toy:run\n"
            f"config: {{folder: '{folder}'}}\n"
            "variants: {one: {}, two: {factor: 2}}\n"
            "seeds: [1, 2]\n"
            "resources: {gpus: 0}\n"
        )
        return folder / "toy.yaml"

    return write


@pytest.fixture
def toy(write_toy, tmp_path):
    return write_toy(tmp_path)
