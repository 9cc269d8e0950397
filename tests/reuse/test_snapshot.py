"""Which edits keep a stage's result, and which code a sweep runs."""

import pytest

from trialtree.reuse import syntax
from trialtree.reuse.snapshot import CodeSnapshot

CODE = '''
import math
import helper
import logging
from dataclasses import dataclass, field

LOG = logging.getLogger(__name__)
SCALE = 1
OTHER = {"a": [1]}

@dataclass
class Unused:
    items: list = field(default_factory=list)

def timed(function):
    def wrapper(x):
        return function(x)
    return wrapper

@timed
def report(x):
    return x + 0

def scaled(x):
    """Scale."""
    run = SCALE * x  # A local variable that has the trainable's name.
    return math.floor(run)

@stage
def f():
    return scaled(helper.used())

def go(seed):
    return report(f()) * 1
'''
HELPER = "def used():\n    return 1\n\ndef spare():\n    return 5\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "reruns"),
    [
        ("t.py", "import math\nimport helper", "import helper\nimport math", False),
        ("t.py", "import math", "import json, math, yaml", False),
        ("t.py", "* 1\n", "* 2\n", False),
        ("t.py", "x + 0", "x + 1", False),
        ("t.py", '"value": go(seed)', '"value": go(seed), "more": 1', False),
        ("t.py", "    pass", "    lr: float = 0.1", False),
        ("t.py", "[1]", "[2]", False),
        ("t.py", "items: list", "things: list", False),
        ("t.py", "Scale.", "Other words.", False),
        ("t.py", "SCALE = 1\n", "SCALE = (\n  1  # Why.\n)\ndef extra(): pass\n", False),
        ("t.py", "def go", "if __name__ == '__main__':\n    print(f())\n\ndef go", False),
        ("helper.py", "5", "6", False),
        ("t.py", "SCALE = 1", "SCALE = 2", True),
        ("t.py", "math.floor", "math.ceil", True),
        ("t.py", "def go", "SCALE += 1\ndef go", True),
        ("t.py", "def go", "math.floor(1.5)\ndef go", True),
        ("t.py", "def go", "def used(): return 3\nhelper.used = used\ndef go", True),
        ("t.py", "def go", "def up():\n    global SCALE\n    SCALE = 4\n_ = up()\ndef go", True),
        ("helper.py", "return 1", "return 2", True),
    ],
)
def test_only_an_edit_that_can_change_a_stage_reruns_it(project, file, old, new, reruns):
    project.write(CODE, helper_py=HELPER).sweep()
    project.edit(file, old, new)
    outcome = project.sweep()
    assert outcome.executed == (["f"] if reruns else []) and outcome.values == [project.plain()]


def test_the_order_of_two_imports_with_effects_counts(project):
    code = "import a\nimport b\nimport k\n@stage\ndef f(): return k.K\ndef go(seed): return f()"
    project.write(code, a_py="import k\nk.K = 1", b_py="import k\nk.K = 2", k_py="K = 0").sweep()
    project.edit("t.py", "import a\nimport b", "import b\nimport a")
    assert project.sweep().values == [1]


def test_the_hash_of_a_statement_is_the_same_in_every_version_of_python():
    text = "class A(B, x=1):\n    def f(s, /, *a, b: int = 2):\n        return f'{a!r:>{b}} é' 'x'"
    # This value was computed with Python 3.11, 3.12 and 3.13.
    assert [s.digest[:16] for s in syntax.statements(text, "", "")] == ["c3a98ca5c0af2263"]


def test_a_sweep_runs_the_text_that_it_started_with(project):
    code = """
        import ctypes, inspect

        @stage
        def edit():
            ctypes.CDLL(None).system(b"echo 'def g(): return 2' > helper.py")

        @stage
        def f():
            import helper
            return helper.g() + ("return 1" not in inspect.getsource(helper.g))

        def go(seed):
            return edit() or f()
    """
    assert project.write(code, helper_py="def g(): return 1").sweep().values == [1]


def test_a_library_of_another_environment_is_not_a_project_module(project, monkeypatch):
    for name in ("site-packages/borrowed.py", "target/added.py", "target/a-1.dist-info/METADATA"):
        project.put(name, "")
    project.put("borrower.py", "import borrowed, added")
    for folder in ("", "site-packages", "target"):
        monkeypatch.syspath_prepend(project.path / folder)
    assert list(CodeSnapshot("borrower").texts()) == ["borrower"]
