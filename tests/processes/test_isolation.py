"""Each trial and stage finds the process as a new one would be."""

import os
import re
import threading

import pytest

STAGE = "@stage\ndef f(seed):\n    {}\n\ndef go(seed):\n    return f(seed)\n"
LEAKS = {
    "cache": (
        "import functools\n@functools.cache\ndef m(): return [0]",
        "m()[0] += 1; return m()[0]",
    ),
    "filled cache": (
        "import functools\n@functools.cache\ndef m(): return [0]\nm()",
        "m()[0] += 1; return m()[0]",
    ),
    "global": ("N = 0", "global N; N += 1; return N"),
    "new global": ("", "global N; N = globals().get('N', 0) + 1; return N"),
    "container": ("D = {'a': []}", "D['a'].append(1); return len(D['a'])"),
    "class attribute": ("class A:\n    n = 0", "A.n += 1; return A.n"),
    "default": ("def g(seen=[]):\n    seen.append(1)\n    return len(seen)", "return g()"),
    "closure": (
        "def make():\n    seen = []\n    return lambda: seen.append(1) or len(seen)\ng = make()",
        "return g()",
    ),
    "generator": ("G = (n + 1 for n in range(9))", "return next(G)"),
    "own RNG": ("import random\nR = random.Random(0)", "return R.random() > 0.8"),
    "tensor": ("import torch\nW = torch.zeros(1)", "W.data += 1; return W.item()"),
    "lazy module": ("", "import lazy; lazy.N += 1; return lazy.N"),
    "variable": (
        "import os",
        "os.environ['X'] = os.getenv('X', '') + '1'; return int(os.environ['X'])",
    ),
    "folder": ("import os", "n = os.path.exists('t.py'); os.chdir('/'); return n"),
    "dtype": (
        "import torch",
        "n = torch.zeros(1).element_size() // 4; torch.set_default_dtype(torch.float64); return n",
    ),
    "switch": (
        "from torch.backends import cudnn",
        "n = not cudnn.benchmark; cudnn.benchmark = True; return n",
    ),
    "patched library": (
        "import colorsys",
        "colorsys.ONE_THIRD += 1; return int(colorsys.ONE_THIRD)",
    ),
    "private table": (
        "import _strptime",
        "n = 'n' not in _strptime._regex_cache; _strptime._regex_cache['n'] = ''; return n",
    ),
    "default of a library's function": (
        "import textwrap",
        "n = len(textwrap.wrap('a b')); textwrap.wrap.__defaults__ = (1,); return n",
    ),
    "blocked import": (
        "import sys",
        "n = 'no' not in sys.modules; sys.modules['no'] = None; return n",
    ),
    "switch behind a property": (
        "import torch",
        "n = torch.backends.mkldnn.enabled; torch.backends.mkldnn.enabled = False; return n",
    ),
    "native option": (
        "import sys",
        "n = sys.get_int_max_str_digits() != 700; sys.set_int_max_str_digits(700); return n",
    ),
    "patched on import": (
        "import colorsys\ncolorsys.N = getattr(colorsys, 'N', 0) + 1\nSEEN = []",
        "SEEN.append(1); return len(SEEN)",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", LEAKS)
def test_no_stage_inherits_the_state_of_another(project, case):
    top, body = LEAKS[case]
    project.write(f"{top}\n{STAGE.format(body)}", lazy_py="N = 0")
    assert project.sweep([1, 2]).values == [1, 1]


@pytest.mark.parametrize("top", ["", "import colorsys\ncolorsys.OURS = 1"])
def test_no_trial_inherits_the_state_of_another(project, top):
    code = f"{top}\nSEEN = []\ndef go(seed):\n    SEEN.append(seed)\n    return len(SEEN)"
    assert project.write(code).sweep([1, 2]).values == [1, 1]


@pytest.mark.parametrize("importer", ["import setup", "def prepare(): import setup"])
@pytest.mark.parametrize(
    ("setting", "reading"),
    [
        ("torch.set_default_dtype(torch.float64)", "torch.zeros(1).element_size()"),
        ("torch.manual_seed(7)", "torch.rand(1).item()"),
        ("os.environ['X'] = '3'", "int(os.environ['X'])"),
    ],
)
def test_what_a_module_sets_on_import_holds(project, importer, setting, reading):
    code = (
        f"import os, torch\ndef prepare(): pass\n{importer}\n{STAGE.format(f'return {reading}')}"
    )
    project.write(code.replace("return f(", "return prepare() or f("))
    project.put("setup.py", f"import os, torch\n{setting}")
    expected = {"torch.z": 8, "torch.r": pytest.approx(0.5349, abs=1e-4), "int(os.": 3}
    assert project.sweep([1, 2]).values == [expected[reading[:7]]] * 2


@pytest.mark.parametrize(
    ("top", "change", "reading"),
    [
        ("K = 0", "global K; K = seed", "K"),
        ("D = {}", "D['k'] = seed", "D['k']"),
        ("import other", "other.K = seed", "other.g()"),
        ("import os", "os.environ['K'] = str(seed)", "int(os.environ['K'])"),
        ("import os", "os.chdir(str(seed))", "int(open('k').read())"),
        ("import decimal", "decimal.getcontext().prec = seed", "decimal.getcontext().prec"),
    ],
)
def test_a_stage_sees_what_its_trainable_has_changed(project, top, change, reading):
    code = f"{top}\n@stage\ndef f(): return {reading}\ndef go(seed):\n    {change}\n    return f()"
    project.write(code, other_py="K = 0\ndef g(): return K")
    project.put("1/k", "1"), project.put("2/k", "2")
    assert project.sweep([1, 2]).values == [1, 2]
    assert project.sweep([1, 2]).executed == []


@pytest.mark.parametrize(
    ("top", "change"),
    [
        ("class A:\n    k = 0", "A.k = lambda: seed"),
        ("A = iter([1, 2])", "next(A)"),
    ],
)
def test_a_change_that_cannot_be_sent_is_refused_before_the_stage_runs(project, top, change):
    code = (
        f"{top}\n@stage\ndef f(): return len(str(A))\ndef go(seed):\n    {change}\n    return f()"
    )
    outcome = project.write(code).sweep()
    assert re.search(r"has changed t.A(.k)?, which stage f uses", outcome.records[0].error)
    assert outcome.executed == []


@pytest.mark.parametrize(
    "code",
    [
        "@stage\ndef f(): return 1\ng = f\n@stage\ndef f(): return 2\n"
        "def go(seed): return f() - g()",
        "def train(): return 1\nf = stage(train)\ndef go(seed): return f()",
        "def outer(f): return lambda: f() - 1\n@outer\n@stage\ndef f(): return 2\n"
        "def go(seed): return f()",
    ],
)
def test_a_stage_is_found_whatever_its_name_leads_to(project, code):
    outcome = project.write(code).sweep()
    assert outcome.values == [1] and outcome.executed


def test_a_stage_that_a_trial_creates_is_refused(project):
    project.write("def train(): return 1\ndef go(seed): return stage(train)()")
    assert "must be created when its module is imported" in project.sweep().records[0].error


def test_threads_call_stages_and_log_curves(project):
    code = """
        from concurrent.futures import ThreadPoolExecutor

        @stage
        def f(i):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(log_metrics, {"loss": i}).result()
            return i

        def go(seed):
            with ThreadPoolExecutor(2) as pool:
                return sum(pool.map(f, [1, 2, 3]))
    """
    outcome = project.write(code).sweep()
    assert (outcome.values, outcome.executed) == ([6], ["f"] * 3)
    assert sorted(point.value for point in outcome.records[0].points) == [1, 2, 3]


@pytest.mark.slow
def test_a_stage_that_handles_signals_gets_a_main_thread(project):
    body = "signal.signal(signal.SIGALRM, print); log_metrics({'a': 1}); return os.getpid()"
    project.write(f"import os, signal\n{STAGE.format(body)}")
    outcomes = []
    thread = threading.Thread(target=lambda: outcomes.append(project.sweep()))
    thread.start(), thread.join()
    assert outcomes[0].values != [os.getpid()] and len(outcomes[0].records[0].points) == 1


def test_a_stage_that_patches_a_library_runs_in_the_warm_process(project):
    body = "colorsys.ONE_THIRD = seed; return os.getpid()"
    assert project.write(f"import colorsys, os\n{STAGE.format(body)}").sweep().values == [
        os.getpid()
    ]


def test_a_kept_model_is_loaded_once_and_never_shared(project):
    code = """
        import random

        @keep_loaded
        def model():
            print(file=open("loads", "a"))
            return [float(open("k.txt").read()), random.random()]

        @stage
        def f(seed):
            weights = model()
            weights[0] += random.random() > 0.8
            return weights[0]

        def go(seed):
            return f(seed)
    """
    assert project.write(code, k_txt="1").sweep([1, 2, 3]).values == [2, 2, 2]
    assert (project.path / "loads").read_text() == "\n"
    project.put("k.txt", "2")
    assert project.sweep([3]).values == [3]


@pytest.mark.parametrize(
    ("body", "randomness"),
    [
        ("return 1", {}),
        ("return random.random()", {"f": "unseeded"}),
        ("return numpy.random.default_rng().random()", {"f": "unseeded"}),
        ("random.seed(3); return random.random()", {"f": "seeded"}),
        ("return numpy.random.default_rng(3).random()", {"f": "seeded"}),
    ],
)
def test_a_stage_that_draws_random_numbers_is_recorded(project, body, randomness):
    project.write(f"import numpy, random\n{STAGE.format(body)}")
    assert project.sweep().records[0].randomness == randomness


def test_a_plan_is_quiet_and_reports_what_the_trainable_raises(project, capfd):
    code = "import os\n@stage\ndef f() -> int: ...\ndef go(seed):\n    os.system('echo noise')\n"
    plan = project.write(code + "    return {}['key']").plan()
    assert "the trainable raised KeyError: 'key'" in plan and "t.py, line 7" in plan
    assert "noise" not in "".join(capfd.readouterr())
