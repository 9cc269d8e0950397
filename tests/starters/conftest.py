import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness import plan_of
from trialtree.planning import step_calls, sweep_file, templates
from trialtree.planning.direction import directed_search
from trialtree.planning.nested import merge
from trialtree.planning.templates import MISSING
from trialtree.search.space import Space
from trialtree.starters.create import create


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes files, and runs `init` on the first of them."""
    monkeypatch.chdir(tmp_path)

    def run(files, output=None, config=None):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(textwrap.dedent(text))
        path, notes = create(Path(next(iter(files))), output, config)
        spec = sweep_file.load(str(path), "demo").spec

        def plan():
            return plan_of(path, tmp_path / "home")

        def space():
            planned = plan()
            return Space(planned, directed_search(planned.sweep.spec).space)

        def command(**changes):
            (call,) = step_calls.inputs_of(spec, merge(spec.config, changes)).calls
            values = call.values | {"seed": 7, "out": "OUT"}
            return list(templates.arguments(call.step.run, values, call.unnamed))

        if MISSING not in path.read_text():
            plan()
        return SimpleNamespace(
            path=path, notes=" ".join(notes), plan=plan, spec=spec, space=space, command=command
        )

    return run
