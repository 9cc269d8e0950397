import io
import json
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness import InlineSession
from trialtree import cli, display
from trialtree.session import Session


@dataclass
class Done:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def tracking_uri(tmp_path_factory):
    """One for all these tests, since making MLflow's tables takes seconds."""
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"


@pytest.fixture
def run(tmp_path, tracking_uri, monkeypatch, capsys):
    """The command line in `tmp_path`, in this process, with a sweep's trials run without Ray."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
    monkeypatch.setattr(Session, "_started", InlineSession._started)
    monkeypatch.setattr(display, "noise_to", lambda log: nullcontext(io.StringIO()))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*arguments, status=0):
        path, finders = list(sys.path), list(sys.meta_path)
        sys.path_importer_cache.pop(str(tmp_path), None)
        capsys.readouterr()
        try:
            with pytest.raises(SystemExit) as ended:
                cli.main(list(map(str, arguments)))
        finally:
            _forget_modules_in(tmp_path)
            sys.path[:] = path
            sys.meta_path[:] = [f for f in sys.meta_path if f in finders or not _is_ours(f)]
        done = Done(*capsys.readouterr())
        assert ended.value.code == status, done.err + done.out
        return done

    return run


def _is_ours(finder):
    return type(finder).__module__ == "trialtree.sources"


def _forget_modules_in(folder):
    """As a new process would have."""
    files = {name: vars(m).get("__file__") for name, m in list(sys.modules.items()) if m}
    own = [name for name, file in files.items() if file and Path(file).is_relative_to(folder)]
    tops = {name.partition(".")[0] for name in own}
    for name in [name for name in files if name.partition(".")[0] in tops]:
        del sys.modules[name]
