"""Each step has a working folder of its own, and what escapes it fails the trial."""

from unittest import mock

import pytest

from trialtree.execution import in_process
from trialtree.reuse import tree
from trialtree.steps.recorder import Recorder
from trialtree.store.store import Store

pytestmark = pytest.mark.slow

SCORE = "metrics: 'score (?P<score>\\S+)'"


def shell(scripts, *commands, rest=""):
    """Write a sweep with a step for each shell command, which gets the setting `x` as `$1`."""
    for number, command in enumerate(commands):
        scripts.put(f"{number}.sh", command)
    x = " {x}" * bool(rest)
    steps = (f"  s{n}: {{run: 'bash {n}.sh{x}', {SCORE}}}\n" for n in range(len(commands)))
    scripts.put("s.yaml", "steps:\n" + "".join(steps) + rest)
    return scripts


def scores(outcome):
    return [record.error or record.metrics["score"] for record in outcome.records.values()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["copied", "linked"])
def project(scripts, request, monkeypatch):
    """A project whose data is in the snapshot, or is too large for it."""
    if request.param == "linked":
        monkeypatch.setattr(tree, "MAX_OTHER_FILES", 0)
    scripts.put("data/a/k", "1"), scripts.put("best.pt", "1"), scripts.put("../beside/k", "1")
    (scripts.path / "link").symlink_to(scripts.path.parent / "beside")
    return scripts


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("echo $1 > best.pt", "cat best.pt"),
        ("echo $1 > data/a/k", "cat data/a/k"),
        ("cd data/a; echo $1 > k", "cat data/a/k"),
        ("echo $1 > ../beside/k", "cat ../beside/k"),
        ("echo $1 > link/k", "cat link/k"),
        ("echo $1 > $(realpath data/a/k)", "cat data/a/k"),
        ("sed -i s/1/$1/ data/a/k", "cat data/a/k"),
        ("echo +$1-1 >> data/a/k", "echo $(($(cat data/a/k)))"),
        ("rm -r data; mkdir data; echo $1 > data/j", "cat $(find data -type f)"),
        ("mv data old; echo $1 > old/a/k", "test ! -e data && cat old/a/k"),
        ("mkdir new; ln -s new to; echo $1 > to/k", "cat to/k"),
        ("echo 0 > c10; sleep .02; echo $1 > c09", "cat $(ls -t c* | head -1)"),
        ("python -c \"import shutil; shutil.rmtree('data')\"", "test ! -e data/a/k && echo $1"),
    ],
)
def test_a_later_step_finds_its_own_trials_files_and_the_users_stay(project, first, second):
    shell(project, f"set -e; {first}", f"echo score $({second})", rest="grid: {x: [2, 3]}")
    before = contents(project.path) | contents(project.path.parent / "beside")
    assert scores(project.sweep()) == [2, 3]
    assert contents(project.path) | contents(project.path.parent / "beside") == before
    assert not project.sweep().executed


@pytest.mark.parametrize("first", ["ln -s data/a/k k", "mv data/a/k k"])
def test_a_file_that_an_earlier_step_has_linked_or_moved_is_still_followed(project, first):
    shell(project, first, "echo score $(cat k)")
    for value in (1, 2):
        project.put("data/a/k", str(value))
        assert scores(project.sweep()) == [value]


def test_a_file_that_is_opened_for_writing_but_not_changed_is_not_stored(project, monkeypatch):
    monkeypatch.setattr(tree, "MAX_OTHER_FILES", 0)
    shell(project, "echo score $(cat <> best.pt)")
    (use,) = project.sweep().record.stages
    assert "best.pt" not in str(Store(project.home / "store").stage(use.key).result)


@pytest.mark.parametrize(
    "reader", ["sleep .5; tee log", "exec 7<&0 0<&-; echo > ready; sleep .5; tee log <&7"]
)
def test_the_last_lines_behind_a_slow_filter_are_not_lost(scripts, reader):
    wait = "until [ -e ready ]; do sleep .01; done; " if "ready" in reader else ""
    shell(scripts, f"echo score 1; exec > >({reader}); {wait}echo score 2")
    assert scores(scripts.sweep()) == [2]


def test_asking_whether_a_script_is_a_link_as_pyenv_does_is_no_crash(scripts):
    shell(scripts, "link=$(readlink conda.bash); echo score 1")
    assert scores(scripts.sweep()) == [1]


def test_linked_files_look_like_plain_ones(project):
    code = """
    walked = sum(len(names) for _, _, names in os.walk("data"))
    kinds = os.path.islink("best.pt") + os.path.islink("data") + (not os.path.islink("link"))
    score(walked=walked, size=os.lstat("best.pt").st_size, links=kinds)
    """
    found = project.write("command: python t.py {out}", t=code).sweep().metrics
    assert found == {"walked": 1, "size": 1, "links": 0}


def test_a_shared_steps_files_reach_each_trial_whichever_ran_last(scripts):
    shell(scripts, "cp raw built", "echo score $(cat built)")
    for value, executed in ((1, 2), (2, 2), (1, 0)):
        scripts.put("raw", str(value))
        outcome = scripts.sweep()
        assert (scores(outcome), sum(outcome.executed.values())) == ([value], executed)


def sweep_with_an_edit(scripts, name, text):
    """Run a sweep during which the user edits a file, after the first trial."""
    run_trial = in_process.run_trial

    def run_and_edit(*arguments):
        run_trial(*arguments)
        scripts.put(name, text)

    with mock.patch.object(in_process, "run_trial", run_and_edit):
        return scores(scripts.sweep())


def test_an_edit_during_the_sweep_counts_from_the_next(scripts):
    shell(scripts, "echo score 1", rest="grid: {x: [1, 2]}")
    assert sweep_with_an_edit(scripts, "0.sh", "echo score 2") == [1, 1]
    assert scores(scripts.sweep()) == [2, 2]


@pytest.mark.parametrize("name", ["project/k", "k"])
def test_an_edit_of_what_is_read_past_the_snapshot_fails_the_trial(scripts, name):
    path = scripts.path.parent / name
    shell(scripts, f"echo score $(cat {path})", rest="grid: {x: [1, 2]}").put(path, "1")
    first, second = sweep_with_an_edit(scripts, path, "2")
    assert first == 1 and f"it read {path}" in second
    assert scores(scripts.sweep()) == [2, 2]


@pytest.mark.parametrize("command", ["echo 2 > {0}/d/k", "mv {0}/d {0}/old"])
def test_a_step_is_stopped_before_it_changes_a_users_file(scripts, command):
    shell(scripts, f"{command.format(scripts.path)}; echo score 2").put("d/k", "1")
    assert "it tried to change your own file" in scripts.sweep().record.error
    assert (scripts.path / "d/k").read_text() == "1"


def test_an_argument_that_spells_out_the_projects_path_leads_to_the_private_folder(scripts):
    shell(scripts, "echo 2 > $1; echo score $(cat k)", rest=f"config: {{x: {scripts.path}/k}}")
    scripts.put("k", "1")
    assert scores(scripts.sweep()) == [2] and (scripts.path / "k").read_text() == "1"


def test_a_cache_that_another_trial_left_at_an_absolute_path_is_refused(scripts, tmp_path):
    command = f"test -e {tmp_path}/c || echo $1 > {tmp_path}/c; echo score $(cat {tmp_path}/c)"
    shell(scripts, command, rest="grid: {x: [1, 2]}")
    for _ in range(2):
        first, second = scores(scripts.sweep())
        assert first == 1 and "had written for other settings or inputs" in second


def test_a_file_that_another_trial_has_overwritten_meanwhile_is_refused(scripts, tmp_path):
    best = tmp_path / "best"
    shell(scripts, f"echo 1 > {best}; sleep 1; echo score $(cat {best})")

    def overwrite(_):
        from trialtree.reuse.kernel import ledger
        from trialtree.values import scratch

        if best.exists():
            ledger.note(str(scratch.cache_folder() / "writers"), str(best), "command", "other")

    with mock.patch.object(Recorder, "show_new_points", overwrite):
        assert "was overwritten by another trial" in scripts.sweep().record.error


CRASH = "print('score 1', flush=True); raise MemoryError('no room')"


@pytest.mark.parametrize(
    ("command", "fails"),
    [
        ("python t.py 2>&1 | tee log", True),
        ("python t.py; echo done", True),
        ("(cd .; python -m t) 2>&1 | cat", True),
        ("if python t.py 2>&1 | cat; then :; fi", True),
        ("python t.py && echo next; echo done", True),
        ("python no.py && echo yes; echo score 1", False),
        ("python t.py || true", False),
        ("if ! python t.py; then echo other; fi", False),
        ("python -c 'import missing'; grep -q absent t.py; echo score 1", False),
        ("python slow.py & sleep .5; kill -9 $!; wait; echo score 1", False),
        ("python slow.py | head -1; echo score 1", False),
    ],
)
def test_a_crash_fails_the_step_unless_the_shell_script_tests_for_it(scripts, command, fails):
    shell(scripts, command).put("t.py", CRASH)
    scripts.put("no.py", "raise SystemExit(1)")
    scripts.put("slow.py", "import time\nwhile True: print(flush=True); time.sleep(.01)")
    (found,) = scores(scripts.sweep())
    if fails:
        assert "exited with status 1" in found and "MemoryError: no room" in found
    else:
        assert found == 1


STOP_THE_SWEEP = """
import psutil
next(p for p in psutil.Process().parents() if "launcher" in " ".join(p.cmdline()[:3])).terminate()
time.sleep(600)
"""


@pytest.mark.parametrize("status", [1, 130])
def test_the_files_of_a_failed_or_interrupted_step_are_exported_until_gc(scripts, run, status):
    code = "(out / 'model').write_text('a'); Path('best').write_text('b')\n"
    ending = "raise KeyError" if status == 1 else STOP_THE_SWEEP
    scripts.write("command: python t.py {out}", t=code + ending)
    run("sweep", "s.yaml", status=status)
    run("export", "s", "--output", "../model")
    found = contents(scripts.path.parent / "model")
    assert {path.name: data for path, data in found.items()} == {"model": b"a", "best": b"b"}
    run("gc", "--unfinished", "--yes")
    assert "has left no files" in run("export", "s", "--output", "../again", status=2).err


def test_keys_in_a_copy_of_the_project_are_not_stored(scripts):
    key = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL3o"
    shell(scripts, "mkdir code; cp token.txt keys.py code; echo score 1")
    scripts.put("token.txt", key), scripts.put("keys.py", f"KEY = 'hf_{key}'")
    assert scores(scripts.sweep()) == [1]
    assert not any(key.encode() in data for data in contents(scripts.home).values())
