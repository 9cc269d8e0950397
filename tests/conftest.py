import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true", AWS_EC2_METADATA_DISABLED="true", TRIALTREE_LOCAL="1"
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Taken out of the environment, so that only the tests that ask for the data see it.
DATA = os.environ.pop("TRIALTREE_DATA_DIR", None)
for name in ("TRIALTREE_HOME", "TRIALTREE_STORE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def data_dir():
    if not DATA or not Path(DATA).is_dir():
        pytest.skip("needs the real data: set TRIALTREE_DATA_DIR (see docs/data.md)")
    return Path(DATA).resolve()
