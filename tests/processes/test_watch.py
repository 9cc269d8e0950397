"""The quick check of globals notices whatever hashing them would."""

from types import ModuleType

import pytest

from trialtree.processes.module_state import ModuleState

CODE = """
import random
TABLE, PAIR, SEEN, RNG = {"a": [1], "b": 2}, ([1], []), {1}, random.Random(0)
class Model:
    size = 1
    @staticmethod
    def build(layers=[]): pass
model = Model()
model.layers = []
def counter():
    n = 0
    def count():
        nonlocal n
        n += 1
    return count
count = counter()
def scale(x, *, by=2): pass
"""


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        ("TABLE['a'].append(1)", "TABLE"),
        ("TABLE['c'] = TABLE.pop('b')", "TABLE"),
        ("PAIR[1].append(PAIR[0].pop())", "PAIR"),
        ("SEEN.add(2)", "SEEN"),
        ("RNG.random()", "RNG"),
        ("Model.size = 2", "Model"),
        ("Model.build.__defaults__[0].append(1)", "Model"),
        ("model.layers.append(1)", "model"),
        ("model.width = 1", "model"),
        ("count()", "count"),
        ("scale.calls = 1", "scale"),
        ("scale.__kwdefaults__['by'] = 3", "scale"),
        ("scale.__defaults__ = (1,)", "scale"),
        ("del SEEN", "SEEN"),
        ("LATE = None", "LATE"),
    ],
)
def test_an_edit_after_a_clean_check_is_found(edit, name):
    module = ModuleType("mine")
    exec(CODE, vars(module))
    state = ModuleState({"mine": module})
    state.save("mine")
    names = [*state.names(["mine"]), ("mine", "LATE")]
    assert state.changed(names, if_unsure=True) == state.changed(names, if_unsure=True) == []
    exec(edit, vars(module))
    assert ("mine", name) in state.changed(names, if_unsure=True)
