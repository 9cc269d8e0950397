"""`keep` after edits to the scripts and the sweep file of a sweep with steps."""


def test_shared_steps_are_kept_but_not_those_of_a_changed_variant(scripts, run):
    scripts.two_steps().edit("s.yaml", "seeds: [1, 2]", "seeds: [1]")
    scripts.edit(
        "pretrain.py", "score(loss", '(out / "run.log").write_text(str(time.time()))\nscore(loss'
    )
    run("sweep", "s.yaml")
    scripts.edit("pretrain.py", "score(loss", 'print("done")\nscore(loss')
    scripts.edit("s.yaml", "fast: {lr: 1.0e-3}", "fast: {lr: 0.5}")
    assert "trialtree keep" in scripts.plan()
    kept = run("keep", "s.yaml", "--json").json
    assert (kept["trials"], kept["stages"]) == (2, 2) and "pretrain.py" in kept["changes"][0]
    assert "pretrain.py changed" in run("report", "s", "--format=csv").out
    again = scripts.sweep()
    assert again.executed == {"finetune": 1}
    assert again.records["fast seed=1"].metrics["eval_f1"] == 1.65

    scripts.edit("pretrain.py", "+ int(words[3])", "- int(words[3])")
    assert "weights has other bytes" in run("keep", "s.yaml", status=1).err


def test_the_finished_step_of_a_failed_trial_is_kept(scripts, run):
    scripts.two_steps().edit("finetune.py", "score(eval_f1", "scor(eval_f1")
    only = ["--only=variant=base", "--only=seed=1"]
    run("sweep", "s.yaml", *only, status=1)
    scripts.edit("finetune.py", "scor(", "score(")
    scripts.edit("pretrain.py", "score(loss", 'print("done")\nscore(loss')
    assert "finetune has no stored result" in run("keep", "s.yaml", "--no-check", *only).out
    done = run("sweep", "s.yaml", "--json", *only).json
    assert [name.partition(":")[2] for name in done["executed_by_stage"]] == ["finetune"]
