"""A change to anything that a stage or a trainable has used reruns it, and nothing else does."""

import os
import shutil
import sys

import pytest

from tests.projects import Folder
from trialtree.reuse import file_hashes, supervision


def staged(body, top="", call="f()", parameters=""):
    return f"{top}\n@stage\ndef f({parameters}):\n    {body}\n\ndef go(seed):\n    return {call}\n"


RUN = "import subprocess, sys; return float(subprocess.check_output({}))"
HERE = "from pathlib import Path\nHERE = Path(__file__).parent"
NATIVE = "import ctypes; c = ctypes.CDLL(None); b = ctypes.create_string_buffer(1)"
READ_NATIVELY = NATIVE + "; c.read(c.open({}.encode(), 0), b, 1); return float(b.raw)"
CASES = {
    "opened": (staged("return float(open('k.txt').read())"), "k.txt", "1"),
    "by a library": (staged("import numpy; return float(numpy.loadtxt('k.txt'))"), "k.txt", "1"),
    "on import": (
        staged("return float(K)", f"{HERE}\nK = (HERE / 'k.txt').read_text()"),
        "k.txt",
        "1",
    ),
    "by the trainable": (
        staged("return 1", call="f() * float(open('k.txt').read())"),
        "k.txt",
        "1",
    ),
    "in a thread": (
        staged(
            "return float(Pool().submit(Path('k.txt').read_text).result())",
            f"{HERE}\nfrom concurrent.futures import ThreadPoolExecutor as Pool",
        ),
        "k.txt",
        "1",
    ),
    "in a fork": (
        staged(
            "with Pool(1) as pool: return float(pool.apply(read))",
            "from multiprocessing import Pool\ndef read(): return open('k.txt').read()",
        ),
        "k.txt",
        "1",
    ),
    "handed a file": (staged(READ_NATIVELY.format("p"), "", "f('k.txt')", "p"), "k.txt", "1"),
    "handed a folder": (
        staged(READ_NATIVELY.format("str(p / 'a/k.txt')"), HERE, "f(HERE / 'd')", "p"),
        "d/a/k.txt",
        "1",
    ),
    "native": (staged(READ_NATIVELY.format("'d/k'")), "d/k", "1"),
    "a shell's own read": (staged(RUN.format("'. ./k; echo $K', shell=True")), "k", "K=1"),
    "declared": (staged("depends_on('d'); " + READ_NATIVELY.format("'d/k'")), "d/k", "1"),
    "script": (staged(RUN.format("[sys.executable, 'k.py']")), "k.py", "print(1)"),
    "shell command": (staged(RUN.format("'cat k.txt', shell=True")), "k.txt", "1"),
    "a script's import": (staged(RUN.format("[sys.executable, 'script.py']")), "k.py", "K = 1"),
    "a script with its own variables": (
        staged(RUN.format("[sys.executable, 'script.py'], env={'PYTHONPATH': 'pk'}")),
        "k.py",
        "K = 1",
    ),
    "linecache": (staged("import linecache; return float(linecache.getline('k', 1))"), "k", "1"),
    "importlib": (
        staged("import importlib; return importlib.import_module('k').K"),
        "k.py",
        "K = 1",
    ),
    "__import__": (staged("return __import__('k').K"), "k.py", "K = 1"),
    "importlib, already imported": (
        staged("return importlib.import_module('k').K", "import importlib, k"),
        "k.py",
        "K = 1",
    ),
    "by a library's import": (
        staged("import pydoc; return pydoc.locate('k.K')"),
        "k.py",
        "K = 1",
    ),
    "runpy": (staged("import runpy; return runpy.run_path('k.py')['K']"), "k.py", "K = 1"),
    "a longer path": (
        staged("import sys; sys.path.insert(0, 'lib'); import deep; return deep.K"),
        "lib/deep.py",
        "K = 1",
    ),
    "Function": (staged("return Function('k:g')()"), "k.py", "def g(): return 1"),
    "a package": (staged("return pk.K", "import pk.part"), "pk/__init__.py", "K = 1"),
    "a star": (staged("return part.K", "from pk import *"), "pk/part.py", "K = 1"),
    "getattr": (staged("return getattr(k, 'K')", "import k"), "k.py", "K = 1"),
    "globals": (staged("return globals()['K']", "K = 1"), "t.py", None),
    "a docstring": (
        staged("return len(g.__doc__) - 3", "def g():\n    '1234'"),
        "t.py",
        ("1234", "12345"),
    ),
    "a registry": (
        staged(
            "return R['g']()",
            "R = {}\ndef add(g): R[g.__name__] = g\n@add\ndef g():\n    K = 1\n    return K",
        ),
        "t.py",
        None,
    ),
    "subclasses": (
        staged("return A.__subclasses__()[0].K", "class A: pass\nclass B(A):\n    K = 1"),
        "t.py",
        None,
    ),
    "an argument's class": (
        staged(
            "return x.g()",
            "from dataclasses import dataclass\n@dataclass\nclass A:\n"
            "    def g(self):\n        K = 1\n        return K",
            "f(A())",
            "x",
        ),
        "t.py",
        None,
    ),
    "set by another module": (
        staged("return plain.K", "import plain, k"),
        "k.py",
        "import plain\nplain.K = 1",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_edit_of_an_input_gives_the_new_value_and_its_undoing_finds_the_old(project, case):
    code, file, text = CASES[case]
    project.write(code, script_py="import k\nprint(k.K)", plain_py="K = 0")
    project.put("pk/__init__.py", "__all__ = ['part']")
    project.put("pk/part.py", "")
    old, new = text if isinstance(text, tuple) else ("1", "2") if text else ("K = 1", "K = 2")
    if isinstance(text, str):
        project.put(file, text)
    assert project.sweep([1, 2]).values == [1, 1]
    assert project.sweep([1, 2, 3]).executed == []
    project.edit(file, old, new)
    assert project.sweep([1, 2]).values == [2, 2]
    project.edit(file, new, old)
    again = project.sweep([1, 2])
    assert (again.values, again.executed) == ([1, 1], [])


@pytest.mark.parametrize(
    "body",
    [
        "return 1 + os.path.exists('d/new')",
        "return len(os.listdir('d'))",
        "return len(list(Path('d').glob('*')))",
        "try: return len(open('d/new').read())\n    except OSError: return 1",
    ],
)
def test_a_new_file_reruns_a_stage_that_looked_for_it(project, body):
    project.write(staged(body, f"import os\n{HERE}"), d__old_txt="")
    assert project.sweep().values == [1]
    project.put("d/new", "12")
    assert project.sweep().values == [2]


@pytest.mark.parametrize(
    "code",
    [
        staged("return float(K)", "import os\nK = os.environ.get('MY_K', '1')"),
        staged(
            "return float(os.environ['MY_K'])", "import os\nos.environ.setdefault('MY_K', '1')"
        ),
        staged("return float(os.getenv('MY_K', '1'))", "import os"),
        staged("return float(dict(os.environ).get('MY_K', '1'))", "import os"),
        staged("return 1", "import os", "f() * float(os.getenv('MY_K', '1'))"),
    ],
)
def test_a_variable_is_an_input_and_its_value_is_not_stored(project, monkeypatch, code):
    project.write(code)
    assert project.sweep().values == [1]
    monkeypatch.setenv("UNRELATED", "1")
    assert project.sweep([1, 2]).executed == []
    monkeypatch.setenv("MY_K", "0002.0000")
    assert "the environment variable MY_K" in project.plan()
    assert project.sweep().values == [2]
    stored = [path.read_bytes() for path in project.home.rglob("*") if path.is_file()]
    assert not any(b"0002.0000" in data for data in stored)


@pytest.mark.parametrize("name", ["HF_TOKEN", "OPENAI_API_KEY", "SLURM_JOB_ID", "MASTER_PORT"])
def test_credentials_and_a_launchers_variables_are_no_inputs(project, monkeypatch, name):
    project.write(staged(f"import os; os.getenv('{name}'); return 1")).sweep()
    monkeypatch.setenv(name, "other")
    assert project.sweep([1, 2]).executed == []


def test_what_a_stage_writes_is_no_input(project):
    code = """
        import os, tempfile, torch

        @stage
        def f(out, seed):
            os.makedirs(out, exist_ok=True)
            print(seed, file=open(f"{out}/log.txt", "a"))
            torch.save(seed, f"{out}/{seed}.pt")
            with tempfile.TemporaryDirectory() as folder:
                torch.save(seed, f"{folder}/x.pt")
                return torch.load(f"{folder}/x.pt")

        def go(seed):
            return f("out", seed)
    """
    assert project.write(code).sweep([1, 2, 3]).values == [1, 2, 3]
    assert project.sweep([1, 2, 3]).executed == []
    shutil.rmtree(project.path / "out")
    assert project.sweep([1, 2, 3]).executed == []


def test_a_file_that_changes_while_the_stage_runs_is_read_again(project):
    editor = "import ctypes; ctypes.CDLL(None).system(b'echo 2 > k.txt')"
    project.write(staged(f"k = float(open('k.txt').read()); {editor}; return k"), k_txt="1")
    assert [project.sweep().values for _ in "ab"] == [[1], [2]]


def test_a_stage_never_reads_what_another_trial_left_in_a_shared_file(project):
    code = """
        @stage
        def train(seed):
            open("model.txt", "w").write(str(seed))

        @stage
        def score(seed):
            return float(open("model.txt").read()) + 0

        def go(seed):
            train(seed)
            return score(seed)
    """
    assert project.write(code).sweep([1, 2]).values == [1, 2]
    project.edit("t.py", "+ 0", "+ 10")
    first, second = project.sweep([1, 2]).records
    assert "no longer holds what stage train wrote" in first.error
    assert second.metrics == {"value": 12}


def test_a_stage_that_returns_a_path_runs_again_if_the_file_is_gone(project):
    code = staged("open('m.txt', 'w').write('1'); return 'm.txt'", call="float(open(f()).read())")
    project.write(code).sweep()
    (project.path / "m.txt").unlink()
    assert project.sweep().values == [1]


def test_the_plan_names_the_file(project):
    project.write(staged("return float(open('k.txt').read())"), k_txt="1").sweep()
    project.put("k.txt", "2")
    assert "f: the file k.txt changed" in project.plan()


@pytest.mark.parametrize("call", ["f(str(HERE / 'k.txt'))", "f('k.txt')"])
def test_a_moved_project_still_shares_and_follows_its_own_files(project, call):
    body = "return float(open(p).read()) * float((HERE / 'j.txt').read_text())"
    project.write(staged(body, HERE, call, "p"), k_txt="1", j_txt="1").sweep()
    moved = Folder(project.path.rename(project.path.with_name("moved")), project.home)
    assert moved.sweep([1, 2]).executed == []
    moved.put("j.txt", "2")
    assert moved.sweep().values == [2]


def test_a_copied_project_follows_a_path_that_it_spells_out(project):
    project.write(staged(f"return float(open('{project.path}/k.txt').read())"), k_txt="1").sweep()
    copy = Folder(shutil.copytree(project.path, project.path.with_name("copy")), project.home)
    project.put("k.txt", "2")
    assert copy.sweep().values == [2]


@pytest.mark.slow
def test_a_library_that_is_installed_again_under_its_version_reruns(project, tmp_path):
    packages = Folder(tmp_path / "site-packages", project.home)
    packages.put("piplib/__init__.py", "K = 1")
    packages.put("piplib-1.dist-info/METADATA", "Name: piplib\nVersion: 1\n")
    packages.put("piplib-1.dist-info/WHEEL", "Tag: py3-none-any\n")
    project.write(staged("return piplib.K", "import piplib"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages.path)
        patch.setattr(sys, "dont_write_bytecode", True)
        for value in (1, 2):
            packages.put("piplib/__init__.py", f"K = {value}")
            assert project.sweep().values == [value]
            del sys.modules["piplib"]


def test_a_probe_counts_although_its_library_was_imported_unseen(project, tmp_path, monkeypatch):
    packages = Folder(tmp_path / "site-packages", project.home)
    packages.put("prober.py", "from os import stat\ndef size(path): return stat(path).st_size")
    monkeypatch.syspath_prepend(packages.path)
    body = "import prober; return prober.size(os.path.abspath('k.txt'))"
    project.write(staged(body, "import os"), k_txt="1")
    assert project.sweep().values == [1]
    project.put("k.txt", "22")
    assert project.sweep().values == [2]


def test_a_checkpoint_from_other_inputs_is_not_resumed(project):
    code = """
        import ctypes

        @stage
        def f():
            saved = checkpoint()
            if (k := saved.load()) is None:
                saved.save(k := float(open("k.txt").read()))
            assert ctypes.CDLL(None).access(b"fail", 0), "cut off"
            return k

        def go(seed):
            return f()
    """
    project.write(code, k_txt="1").put("fail", "")
    assert "cut off" in project.sweep().records[0].error
    project.put("k.txt", "2")
    assert "cut off" in project.sweep().records[0].error
    (project.path / "fail").unlink()
    assert project.sweep().values == [2]
    project.put(
        "k.txt", "3"
    )  # The attempt that finished did not read it, but the earlier one did.
    assert project.sweep().values == [3]


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    hashed, original = [], file_hashes._sha256
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(file_hashes, "RECENT_SECONDS", 0)
    monkeypatch.setattr(file_hashes, "_sha256", lambda p: hashed.append(p) or original(p))
    (file := tmp_path / "large").write_bytes(bytes(2_000_000))
    first = file_hashes.of_file(str(file))
    file_hashes._known.clear()  # As in the next command.
    assert file_hashes.of_file(str(file)) == first and len(hashed) == 1
    times = file.stat()
    file.write_bytes(b"1" * 2_000_000)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert file_hashes.of_file(str(file)) != first


@pytest.mark.slow
def test_a_library_that_only_another_library_imports_counts(project, tmp_path, monkeypatch):
    packages = Folder(tmp_path / "site-packages", project.home)

    def install(name, version, code, requires=""):
        shutil.rmtree(packages.path / f"{name}-1.dist-info", ignore_errors=True)
        packages.put(f"{name}/__init__.py", code)
        packages.put(
            f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{requires}"
        )
        packages.put(f"{name}-{version}.dist-info/RECORD", f"{name}/__init__.py,,\n")

    install("outerlib", 1, "from innerlib import K", "Requires-Dist: innerlib\n")
    project.write(staged("import outerlib; return outerlib.K"))
    monkeypatch.syspath_prepend(packages.path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for value in (1, 2):
        install("innerlib", value, f"K = {value}")
        assert project.sweep().values == [value]
        del sys.modules["outerlib"], sys.modules["innerlib"]


def test_without_the_supervisor_the_whole_project_counts(project, monkeypatch):
    monkeypatch.setattr(supervision, "order", lambda *_: False)
    monkeypatch.setenv(supervision.SWITCH, "0")
    project.write(staged(READ_NATIVELY.format("'d/k'"))).put("d/k", "1")
    (record,) = project.sweep().records
    assert record.observed == "coarse" and not project.sweep().executed
    project.put("d/k", "2")
    assert project.sweep().values == [2]


def test_a_key_in_a_module_is_not_stored(project):
    key = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL3o"
    project.write(staged("return len(__import__('k').KEY)"), k_py=f"KEY = '{key}'")
    assert project.sweep().values == [len(key)]
    stored = [path.read_bytes() for path in project.home.rglob("*") if path.is_file()]
    assert any(b"KEY = " in data for data in stored)
    assert not any(key.encode() in data for data in stored)


def test_a_stage_that_reads_many_files_of_a_folder_follows_them_all(project):
    project.write(staged("return sum(int(open(f'd/{n}').read()) for n in range(300))"))
    for number in range(300):
        project.put(f"d/{number}", "1")
    assert project.sweep().values == [300] and not project.sweep([1, 2]).executed
    project.put("d/299", "2")
    assert project.sweep().values == [301]
