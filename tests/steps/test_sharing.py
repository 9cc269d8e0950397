"""Steps are shared between trials, and run again exactly when something that they use changes."""

import os
import shutil
import subprocess
import sys
import venv

import pytest


@pytest.mark.slow
def test_six_trials_pretrain_four_times(scripts):
    assert "Steps       0 stored, 10 to run\n" in scripts.two_steps().plan()
    first = scripts.sweep()
    assert first.executed == {"pretrain": 4, "finetune": 6}
    assert first.records["fast seed=2"].metrics == {"eval_f1": 2.15 + 1e-3, "pretrain/loss": 0.15}
    assert first.records["no_mask seed=1"].metrics["eval_f1"] == 1 + 1e-4
    assert scripts.sweep().executed == {}
    assert "finetune (×2): settings.lr is 0.5" in scripts.plan("variants.fast.lr=0.5")

    scripts.edit("finetune.py", "eval_f1=", "eval_f1=1 + ")
    assert "the file finetune.py changed" in scripts.plan()
    assert scripts.sweep().executed == {"finetune": 6}

    scripts.path = scripts.path.rename(scripts.path.with_name("moved"))
    scripts.edit("s.yaml", "finetune:", "adapt:")
    assert scripts.sweep().executed == {}


@pytest.mark.slow
def test_a_step_that_names_no_seed_serves_all_seeds(scripts):
    scripts.two_steps().edit("s.yaml", "{mask} --seed {seed}", "{mask} --seed 0")
    assert scripts.sweep().executed == {"pretrain": 2, "finetune": 6}


READERS = {
    "module": ("python t.py {out}", "import value; score(x=value.X)", "value.py", "X = {}"),
    "data": ("python t.py {out}", "score(x=int(open('conf/x').read()))", "conf/x", "{}"),
    "argument": (
        "python t.py --data=rows.txt {out}",
        "score(x=int(os.popen('cat ro*.txt').read()))",
        "rows.txt",
        "{}",
    ),
    "shell": ("sh t.sh {out}", "score(x=int(words[0]))", "t.sh", 'python t.py {} "$1"'),
    "declared": (
        "{run: 'python t.py {out}', depends_on: hidden}",
        "score(x=int(os.popen('cat hid*/*').read()))",
        "hidden/x",
        "{}",
    ),
    "path": (
        "{run: 'python t.py {out}', env: {PYTHONPATH: src}}",
        "score(x=int(open('x.txt').read()))",
        "x.txt",
        "{}",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", READERS)
def test_editing_what_a_step_reads_runs_it_again(scripts, kind):
    step, code, file, text = READERS[kind]
    scripts.write(f"command: {step}", t=code)
    for value, runs in [(1, 1), (1, 0), (2, 1), (1, 0)]:
        scripts.put(file, text.format(value))
        scripts.put("notes.txt", f"{value} {runs}")
        outcome = scripts.sweep()
        assert (outcome.metrics, sum(outcome.executed.values())) == ({"x": value}, runs)


@pytest.mark.slow
def test_a_step_cannot_damage_the_folder_of_another(scripts):
    scripts.write(
        """
        steps:
          make: python make.py {out}
          spoil: python spoil.py {make} {n} {out}
          read: python spoil.py {make} 0 {out}
        grid: {n: [1, 2]}
        """,
        make="(out / 'a').write_text('7'); (out / 'b').write_text('8')",
        spoil="""
        a, b = Path(words[0], "a"), Path(words[0], "b")
        score(a=int(a.read_text()), b=int(b.read_text()))
        with a.open("r+") as file:
            file.write("0")
        b.unlink()
        """,
    )
    for record in scripts.sweep().records.values():
        assert record.metrics == {"a": 7, "b": 8, "spoil/a": 7, "spoil/b": 8}


@pytest.mark.slow
def test_another_environment_has_its_own_libraries_and_versions(scripts, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    python = tmp_path / "other/bin/python"
    site = next((tmp_path / "other/lib").glob("python*/site-packages"))

    def install(version):
        for old in site.glob("transformers*"):
            shutil.rmtree(old)
        for name, text in {
            "transformers/__init__.py": f"__version__ = {version}",
            f"transformers-{version}.dist-info/RECORD": "transformers/__init__.py,,",
        }.items():
            (site / name).parent.mkdir()
            (site / name).write_text(text)
        subprocess.run([python, "-m", "compileall", "-qf", site], check=True)

    code = "import transformers; score(version=transformers.__version__)"
    scripts.write(f"command: {python} t.py {{out}}", t=code)
    install(99)
    assert scripts.sweep().metrics == {"version": 99} and not scripts.sweep().executed
    install(100)
    assert "the library transformers in" in scripts.plan()
    assert scripts.sweep().metrics == {"version": 100}


@pytest.mark.slow
def test_activating_another_environment_runs_a_step_again(scripts, tmp_path, monkeypatch):
    venv.create(tmp_path / "other", symlinks=True)
    scripts.write("command: python t.py {out}", t=f"score(own=sys.prefix == {sys.prefix!r})")
    assert scripts.sweep().metrics == {"own": 1}
    monkeypatch.setenv("PATH", f"{tmp_path}/other/bin:{os.environ['PATH']}")
    assert scripts.sweep().metrics == {"own": 0}
