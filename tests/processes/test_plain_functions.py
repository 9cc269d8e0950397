"""Stages that share state give what the plain functions give, or the trial is refused."""

import random
import re
import textwrap

import pytest

from tests.harness import sweep

TOKENIZER = """
    import threading
    class Tokenizer:
        def __init__(self): self.lock, self.memo, self.size = threading.Lock(), {}, 3
        def encode(self, word): return self.memo.setdefault(word, len(word) + self.size)
"""
MODEL = """
    import functools, torch
    def build():
        model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout(1.0))
        torch.nn.init.ones_(model[0].weight), torch.nn.init.ones_(model[0].bias)
        return model
    def train(model):
        model[0].weight.grad = torch.ones(1, 1)
        model[0].weight.data -= model[0].weight.grad / 4
    def weight(model): return model[0].weight.item()
"""

# Each case is a module's top, the bodies of the stages `a(x)` and `b(x)`, and that of `go(seed)`.
# fmt: off
EQUAL = {
    "parts of an argument": (
        "", "x.sort(); x[0].append(9); x.append({'k': x[1]})", "x.add(4); return x",
        "first = [5]; rows = [first, [3]]; a(rows); first.append(seed); s = {1}; b(s).add(7)\n"
        "return len(rows[2]['k']) + sum(rows[0]) * 10 + len(s) * 1000"),
    "objects as arguments": (
        "import collections, dataclasses, functools, numpy, threading\n"
        "@dataclasses.dataclass\nclass D:\n  n: int\n  @functools.cached_property\n"
        "  def lock(self): return threading.Lock()",
        "x[0].n += 1; x[0].lock; x[1][:] *= 3; x[2]['w'] += 2; x[3].appendleft(4)", "pass",
        "x = D(seed), numpy.ones(500), collections.Counter(), collections.deque([1]); a(x)\n"
        "return x[0].n + x[1].sum() + x[2]['w'] + x[3][0]"),
    "a tensor and a table as arguments": (
        "import pandas, torch", "x.add_(2)", "x['b'] = x['a'] * 2",
        "t, d = torch.ones(2), pandas.DataFrame({'a': [seed]}); a(t); b(d)\n"
        "return t.sum().item() + int(d['b'][0])"),
    "another name of a global": (
        "import other\nfrom other import SEEN", "SEEN[x] = 1",
        "SEEN[7] = 1; return len(other.SEEN)", "a(seed); return b(0) * 10 + len(other.SEEN)"),
    "a class's attribute": (
        "class A:\n  n = 0\n  def get(self): return self.n\nONE = A()",
        "A.n += x", "return ONE.get()", "A.n = 5; a(seed); return b(0)"),
    "a memo in an object": (
        TOKENIZER + "    T = Tokenizer()", "T.encode('ab'); T.size = x", "return T.encode('abc')",
        "a(seed); return b(0) + T.encode('ab')"),
    "a global that is loaded on demand": (
        MODEL + "    M = None\n    def get():\n        global M\n        M = M or build()\n"
        "        return M.eval()",
        "return weight(get())", "return weight(get()) + x", "return a(0) + b(seed)"),
    "a dict of loaded models": (
        MODEL + "    M = {}\n    def get(k):\n        if k not in M: M[k] = build()\n"
        "        return M[k]",
        "return weight(get(1)) + weight(get(2))", "return weight(get(x))",
        "return a(0) + b(seed)"),
    "a cached model that is trained last": (
        MODEL + "    get = functools.cache(build)", "return weight(get())",
        "train(get()); return weight(get())", "return a(0) + b(seed)"),
    "numpy seeded by the trainable": (
        "", "import numpy; return numpy.random.rand()", "return x",
        "import numpy; numpy.random.seed(seed); return a(0) + 2 * a(0) + numpy.random.rand()"),
    "torch seeded by a stage": (
        "", "import torch; torch.manual_seed(x)",
        "import torch; n = torch.rand(1).item(); torch.manual_seed(3); return n",
        "a(seed); n = b(0); import torch; return n + torch.rand(1).item()"),
    "draws that are undone": (
        "import torch", "with torch.random.fork_rng([]): return torch.rand(1).item()",
        "return torch.initial_seed()",
        "torch.default_generator.manual_seed(seed); return a(0) + b(0) + torch.rand(1).item()"),
    "nested forks": (
        "import torch", "with torch.random.fork_rng([]), torch.random.fork_rng([]): pass", "pass",
        "torch.manual_seed(seed); a(0); return torch.rand(1).item()"),
    "generators of its own": (
        "import numpy, random, torch\nA, B = numpy.random.default_rng(0), random.Random(0)\n"
        "C, D = numpy.random.RandomState(0), torch.Generator().manual_seed(0)",
        "return A.random() + B.random() + C.randn() + torch.rand(1, generator=D).item()", "pass",
        "B.seed(seed); return a(0) + 2 * a(0) + C.randn()"),
    "a vocabulary that grows": (
        "import collections\nIDS = collections.defaultdict(lambda: len(IDS))", "return IDS[x]",
        "pass", "return a('x') + a(seed) * 10 + IDS['y'] * 100"),
    "globals set by name": (
        "import importlib, math, other", "vars(other).update(K=x)", "return other.K + math.tau",
        "importlib.import_module('math').tau = 7; a(seed); return b(0)"),
    "functions imported from the generators": (
        "from random import random, seed as start, shuffle\nfrom numpy import random as r\n"
        "rand = r.rand", "return random() + rand()", "shuffle(x); return x[0]",
        "start(seed); r.seed(seed); return a(0) - 2 * a(0) + b([1, 2, 3])"),
    "a library's object that changes as it is used": (
        "from os import environ", "environ['K'] = str(x); return 1",
        "return int(environ['K'])", "return a(seed) + b(0)"),
    "a global as the result": (
        "V = []", "return V", "return len(V)", "a(0).append(1); return b(0)"),
    "seeded on import": (
        "import random\nrandom.seed(4)", "return random.random()", "return random.gauss()",
        "return a(0) - a(0) + b(0) + b(0) + random.random()"),
    "settings of a stage": (
        "import os, torch", "os.environ['K'] = str(x); torch.set_default_dtype(torch.float64)",
        "return int(os.environ['K']) + torch.ones(1).element_size()", "a(seed); return b(0)"),
    "options of the trainable": (
        "import pandas, torch", "return torch.ones(1, 1).mm(torch.ones(1, 1)).element_size()",
        "return pandas.get_option('display.precision')",
        "n = b(0); pandas.set_option('display.precision', seed)\n"
        "with torch.autocast('cpu'): return n * 100 + a(0) * 10 + b(0)"),
    "a mock": (
        "from unittest import mock", "import colorsys; return colorsys.ONE_THIRD", "pass",
        "with mock.patch('colorsys.ONE_THIRD', seed): n = a(0)\nreturn n + a(0)"),
    "a builtin patched on import": (
        "import builtins\nold = round\nbuiltins.round = lambda *x: old(*x) + 1\nSEEN = []",
        "SEEN.append(x); return round(1.2)", "pass", "return a(seed) + round(1.2)"),
    "a library wrapped on import": (
        "import colorsys\nold = colorsys.rgb_to_yiq\n"
        "colorsys.rgb_to_yiq = lambda *x: [old(*x)[0] + 1]",
        "return colorsys.rgb_to_yiq(0, 0, 0)[0]", "pass", "return a(seed)"),
    "a library's method and table": (
        "import fractions, html.entities\ndef one(self): return 1.0",
        "fractions.Fraction.__float__ = one; html.entities.name2codepoint.update(amp=x)",
        "return float(fractions.Fraction(9)) + html.entities.name2codepoint['amp']",
        "n = b(0); a(seed); return n + b(0)"),
    "a patch that each stage makes": (
        "import math\ndef patch(): m = math; m.erf = lambda x: 5", "patch(); return math.erf(1)",
        "patch(); return math.erf(x)", "return a(0) + b(seed)"),
    "a patch that no other stage can notice": (
        "", "import yaml; setattr(yaml, 'dump', lambda x: 1)", "import numpy; return x",
        "a(0); return b(seed)"),
}
REFUSED = {
    "one list twice": (
        "", "for row in x: row.append(1)", "pass", "rows = [[]] * 2; a(rows); return len(rows[0])",
        "stage a has changed its arguments.*one object twice"),
    "an argument that can't be stored": (
        "", "x.append(object())", "pass", "return a([])", "stage a has changed an argument"),
    "a global as an argument": (
        "V = []", "x.append(1); return len(V)", "pass", "return a(V)",
        "stage a has changed t.V, which it uses both as a global and as an argument"),
    "an option of a library's object": (
        "import textwrap\nW = textwrap.TextWrapper()", "W.width = x", "return W.width",
        "a(3); return b(0)", "stage a has changed t.W, which stage b uses"),
    "an open file": (
        "F = open('t.py')", "return len(F.readline())", "pass", "return a(0) + a(1)",
        "stage a has changed t.F, which stage a uses"),
    "an iterator": (
        "G = (n for n in range(9))", "return next(G)", "pass", "return a(0) + next(G)",
        "stage a has changed t.G, which the trainable uses"),
    "a model trained in place": (
        MODEL + "    M = build()", "train(M)", "return weight(M)", "a(0); return b(0)",
        "stage a has changed t.M, which stage b uses"),
    "a model trained in place, and weights for another": (
        MODEL + "    M = build()", "train(M); return Blob(M.state_dict())",
        "build().load_state_dict(x.load()); return weight(M)", "return b(a(seed))",
        "stage a has changed t.M, which stage b uses"),
    "a model's mode": (
        MODEL + "    M = build()", "M.eval()", "return M(torch.ones(1)).item()",
        "a(0); return b(0)", "stage a has changed t.M, which stage b uses"),
    "a model left in a dict": (
        MODEL + "    M = {}", "M['best'] = build()", "return len(M)", "a(0); return b(0)",
        "stage a has changed t.M, which stage b uses"),
    "a model loaded on demand and trained": (
        MODEL + "    M = None", "global M; M = M or build(); train(M); return weight(M)", "pass",
        "return a(0) + a(1)", "stage a has changed t.M, which stage a uses"),
    "a cached list": (
        "import functools\n@functools.cache\ndef seen(): return []",
        "seen().append(1); return len(seen())", "pass", "return a(0) + a(1)",
        "stage a has changed t.seen, which stage a uses"),
    "a closure": (
        "def make():\n  n = []\n  return lambda: n.append(1) or len(n)\ncount = make()",
        "return count()", "return count()", "return a(0) + b(0)",
        "stage a has changed t.count, which stage b uses"),
    "a lambda in the trainable": (
        "import builtins", "return abs(x)", "pass", "builtins.abs = lambda x: 7; return a(1)",
        "the trainable has patched builtins.abs, which stage a may use"),
    "a lambda in a stage": (
        "import math, statistics", "math.sqrt = lambda n: x", "return statistics.stdev([1, 2])",
        "a(1); return b(0)", "stage a has patched math.sqrt, which stage b may use"),
    "the class of an object": (
        "import string", "type(string.Template('')).pattern_of = lambda: 1",
        "return hasattr(string.Template(''), 'pattern_of')", "a(1); return b(0)",
        "stage a has patched string.Template.pattern_of, which stage b may use"),
}
# fmt: on


def program(top, a, b, go):
    stages = f"@stage\ndef a(x):\n    {a}\n@stage\ndef b(x):\n    {b}\n"
    return f"{textwrap.dedent(top)}\n{stages}def go(seed):\n{textwrap.indent(go, '    ')}\n"


@pytest.mark.parametrize("case", EQUAL)
def test_a_sweep_equals_the_plain_functions(project, case):
    project.write(program(*EQUAL[case]), other_py="SEEN = {}")
    expected = project.plain_each([1, 2])
    assert project.sweep([1, 2]).values == expected
    project.edit("t.py", '{"value": go(seed)}', '{"value": go(seed), "new": 0}')
    again = project.sweep([1, 2])
    assert (again.values, again.executed) == (expected, [])


@pytest.mark.parametrize("case", REFUSED)
def test_a_change_that_later_code_would_miss_is_refused(project, case):
    *parts, message = REFUSED[case]
    for record in project.write(program(*parts)).sweep([1, 2]).records:
        assert re.search(message, record.error or "")


def test_seeds_share_the_stages_that_draw_nothing_or_seed_themselves(project):
    go = "random.seed(seed); return a(0) + b(0)"
    project.write(
        program("import random", "return 1", "random.seed(0); return random.random()", go)
    )
    assert project.sweep([1, 2, 3]).executed == ["a", "b"]


def test_putting_an_unseeded_state_back_does_not_seed_a_generator(project):
    go = "random.random(); random.setstate(random.getstate()); return a(0)"
    project.write(program("import random", "return random.random()", "pass", go))
    assert project.sweep([1, 2]).executed == ["a"]


def test_a_credential_that_a_stage_sets_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("SOURCE", secret := "hf_" + "aB3" * 12)
    body = "global KEY; KEY = os.environ['COPY'] = math.api_key = os.environ['SOURCE']"
    project.write(program("import math, os\nKEY = None", body, "pass", "return a(0) or 1"))
    assert project.sweep().values == [1]
    files = [path for path in project.home.rglob("*.json") if path.is_file()]
    assert files and not any(secret in path.read_text() for path in files)


@pytest.mark.slow
def test_a_stage_sees_a_crash_of_its_program_as_the_plain_function_does(project):
    crash = "import os, signal; print(1, flush=True); os.kill(os.getpid(), signal.SIGKILL)"
    top = f"import shlex, subprocess, sys\nCRASH = [sys.executable, '-c', {crash!r}]"
    piped = "subprocess.run(shlex.join(CRASH) + ' | cat', shell=True, capture_output=True)"
    a = f"return [subprocess.run(CRASH).returncode, {piped}.returncode, int({piped}.stdout)][x]"
    go = "return a(seed) if seed < 3 else b(0)"
    project.write(program(top, a, "return int(subprocess.check_output(CRASH))", go))
    assert project.sweep([0, 1, 2]).values == project.plain_each([0, 1, 2]) == [-9, 0, 1]
    for _ in range(2):  # A failure is never stored.
        [record] = project.sweep([3]).records
        assert record.status == "failed" and "SIGKILL" in record.error


TOP = """
import builtins, decimal, math, os, random, numpy, other
from other import TABLE
COUNT = 0
class Box:
    size = 1
    def __init__(self): self.items = []
BOX = Box()
def half(x): return x / 2
def third(x): return x / 3
random.seed(1), numpy.random.seed(1)
"""
WRITES = [
    "rows.append([{n}])",
    "rows[0].append({n})",
    "rows.reverse()",
    "COUNT += {n}",
    "TABLE[{n} % 3] = {n}",
    "other.LIMIT = {n}",
    "Box.size = {n}",
    "BOX.items.append({n})",
    "random.seed({n})",
    "numpy.random.seed({n})",
    "random.shuffle(rows)",
    "os.environ['LEVEL'] = str({n})",
    "decimal.getcontext().prec = {n} % 5 + 1",
    "setattr(math, 'tau', {n})",
    "setattr(math, 'erf', [half, third][{n} % 2])",
    "builtins.SCALE = {n}",
]
READS = [
    "sum(rows[0]) + len(rows)",
    "COUNT",
    "sum(other.TABLE.values())",
    "other.limit()",
    "BOX.size + sum(BOX.items)",
    "random.random()",
    "numpy.random.rand()",
    "int(os.environ.get('LEVEL', 0))",
    "float(decimal.Decimal(1) / 7)",
    "math.tau + math.erf(1)",
    "getattr(builtins, 'SCALE', 0)",
]


def write_random_program(project, seed):
    chance = random.Random(seed)

    def lines(count):
        for _ in range(count):
            write = chance.choice(WRITES).format(n=chance.choice(["n", "2", "7"]))
            if chance.random() < 0.5:
                write = write.replace("setattr(math,", "m = math; setattr(m,")
            yield chance.choice([write, f"total = total * 3 + {chance.choice(READS)}"])

    def function(head, body):
        return "\n    ".join([head, "global COUNT", "total = 0", *body, "return total\n"])

    calls = [f"total += s{chance.randrange(5)}(rows, {chance.choice('1n')})" for _ in range(8)]
    body = [line for call in calls for line in (*lines(2), call)]
    ending = [f"total += {read}" for read in READS]
    code = [function(f"@stage\ndef s{number}(rows, n):", lines(6)) for number in range(5)]
    code += [function("def go(n):", ["rows = [[1], [2]]", *body, *ending])]
    project.write(TOP + "".join(code), other_py="TABLE, LIMIT = {}, 0\ndef limit(): return LIMIT")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_programs_that_share_state_equal_the_plain_functions(project, seed):
    write_random_program(project, seed)
    expected = project.plain_each([1, 2, 3])
    assert project.sweep([1, 2, 3]).values == expected
    project.edit("t.py", '{"value": go(seed)}', '{"value": go(seed), "new": 0}')
    again = project.sweep([3, 2, 1])
    assert (again.values, again.executed) == (expected[::-1], [])


@pytest.mark.slow
def test_trials_on_ray_that_request_one_stage_with_different_seeds_each_get_their_own(project):
    write_random_program(project, 4)
    slow = "@stage\ndef draw():\n    import time\n    time.sleep(2)\n    return random.random()\n"
    project.edit("t.py", "def go(n):", f"{slow}def go(n):\n    random.seed(n); first = draw()")
    project.edit("t.py", "total = 0\n    rows =", "total = first\n    rows =")
    project.put("s.yaml", "trainable: t:run\nseeds: [1, 2, 3]\nresources: {cpus: 1, gpus: 0}")
    trials = sweep(project.path / "s.yaml", project.home)["trials"]
    assert [trial["metrics"]["value"] for trial in trials] == project.plain_each([1, 2, 3])
