"""Running the command line in this process, with `--debug` instead of Ray."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partialmethod
from pathlib import Path

import pytest

from trialtree import cli
from trialtree.commands import debugging
from trialtree.commands.session import Session
from trialtree.report import artifacts


@dataclass
class Done:
    """The standard output and standard error of a finished command."""

    out: str
    err: str

    @property
    def json(self):
        """The standard output, parsed as JSON."""
        return json.loads(self.out)


@dataclass
class Terminal:
    """Runs commands in `folder`, with extra environment variables and monkeypatches."""

    folder: Path
    environment: dict
    patches: dict = field(default_factory=dict)

    def __call__(self, *arguments, status=0):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.chdir(self.folder)
            for name, value in self.environment.items():
                patch.setenv(name, str(value))
            for name, value in self.patches.items():
                patch.setattr(name, value)
            # It would restart pytest.
            patch.setattr(debugging, "become_worker", lambda spec: None)
            # Commands such as `verify` run stages too, but have no --debug.
            patch.setattr(Session, "__init__", partialmethod(Session.__init__, in_process=True))
            # The report on the parent run takes longer to draw than these sweeps take to run.
            patch.setattr(artifacts, "files", lambda sweep, spec, own, *_: dict(own))
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setattr(sys, "path", list(sys.path))
            patch.setattr(sys, "path_importer_cache", {})
            patch.setattr(sys, "argv", ["trialtree", *map(str, arguments)])
            try:
                with pytest.raises(SystemExit) as ended:
                    cli.main(sys.argv[1:] + ["--debug"] * (arguments[0] == "sweep"))
            finally:
                self._unload_modules()
        done = Done(out.buffer.getvalue().decode(), err.getvalue())
        assert ended.value.code == status, done
        return done

    def _unload_modules(self):
        """Unload the folder's modules, as if a new process had started."""
        files = {name: vars(m).get("__file__") for name, m in list(sys.modules.items()) if m}
        own = [name for name, file in files.items() if str(file).startswith(str(self.folder))]
        tops = {name.partition(".")[0] for name in own}
        for name in [name for name in files if name.partition(".")[0] in tops]:
            del sys.modules[name]
