import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import settings

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true", AWS_EC2_METADATA_DISABLED="true", TRIALTREE_LOCAL="1"
)
# A test that lacks its data by mistake must fail, and not download it.
# Trainer reports to W&B wherever that is installed. Only the tests of W&B want it, on loopback.
os.environ.update(
    WANDB_DISABLED="true", WANDB_ERROR_REPORTING="false", WANDB_BASE_URL="http://127.0.0.1:9"
)
os.environ["TRIALTREE_DATA_MIRROR"] = "http://127.0.0.1:9"
# The tests' tensors are tiny, and a pool of threads spins while it waits for a busy core.
os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")})
# A step's `python` is the first on the path, and `make test` does not activate the environment.
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Taken out of the environment, so that only the tests that ask for the data see it.
# pytest's further processes inherit it under another name.
DATA = os.environ.setdefault("TESTS_DATA_DIR", os.environ.pop("TRIALTREE_DATA_DIR", ""))
for name in ("TRIALTREE_HOME", "TRIALTREE_STORE", "MLFLOW_TRACKING_URI", "SLURM_JOB_ID"):
    os.environ.pop(name, None)


SLOW_FIXTURES = {"data_dir", "mlflow_uri", "warm_home"}
"""A test that needs the real data, MLflow or the pre-trained tiny model is marked `slow`."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def supervised_thread():
    from tests import supervised

    supervised.install()


@pytest.fixture(scope="module", autouse=True)
def own_imports(tmp_path_factory):
    """Sweeps add their folders to the path. Test files run in any order, so none may keep them."""
    path, scratch = list(sys.path), tmp_path_factory.getbasetemp()
    yield
    sys.path[:] = path + [p for p in sys.path if p not in path and not p.startswith(str(scratch))]
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(scratch)):
            del sys.modules[name]


@pytest.fixture(scope="session")
def data_dir():
    if not DATA or not Path(DATA).is_dir():
        pytest.skip("needs the real data: set TRIALTREE_DATA_DIR (see docs/data.md)")
    return Path(DATA).resolve()


@pytest.fixture(scope="session")
def pretrained_model():
    """Returns a Hub model by name, or skips the test if it can't be had."""
    from trainables.common import pretrained
    from trialtree import InputError

    def resolve(name):
        try:
            return pretrained.resolve(name)
        except InputError as error:
            pytest.skip(f"needs {name}: {error}")

    return resolve


@pytest.fixture(scope="module")
def s3():
    """An S3 server of our own on loopback, which the environment then points to."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    key, secret = "key-0f-the-tests", "secret-0f-the-tests"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "DEFAULT_REGION": "us-east-1",
            "ACCESS_KEY_ID": key,
            "SECRET_ACCESS_KEY": secret,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        boto3.Session().client("s3").create_bucket(Bucket="tests")
        yield SimpleNamespace(key=key, secret=secret, store="s3://tests/{}".format)
    server.stop()


@pytest.fixture(scope="session")
def warm_home(tmp_path_factory):
    """Makes homes that hold the tiny model and nothing trained on a task."""
    from tests.harness import inline

    first = tmp_path_factory.mktemp("warm")
    floor = ("variants={floor: {method: copy_input}}", "grid.order=[[tv]]", "seeds=[1]")
    inline("dmea_ablations", first, *floor)
    return lambda: shutil.copytree(first, tmp_path_factory.mktemp("home"), dirs_exist_ok=True)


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


@pytest.fixture
def project(tmp_path):
    from tests.projects import Folder

    return Folder(tmp_path / "project", tmp_path / "home")


@pytest.fixture
def launch():
    return yaml.safe_load((Path(__file__).parents[1] / "cluster.yaml").read_text())


@pytest.fixture(scope="session")
def mlflow_uri(tmp_path_factory):
    """One MLflow database for many tests, because creating its tables takes seconds."""
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
