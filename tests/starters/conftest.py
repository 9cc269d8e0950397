import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness import plan_of
from trialtree.planning import step_calls
from trialtree.search.space import Space
from trialtree.starters.create import create
from trialtree.sweep_file import schema, templates
from trialtree.sweep_file.direction import directed_search
from trialtree.sweep_file.nested import merge
from trialtree.sweep_file.templates import MISSING


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes files, and runs `init` on the first of them."""
    monkeypatch.chdir(tmp_path)

    def run(files, output=None, config=None):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(textwrap.dedent(text))
        path, notes = create(Path(next(iter(files))), output, config)
        spec = schema.load(str(path), "demo").spec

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
