"""Overrides by task and by order, invalid settings, and notes on ignored settings."""

import pytest

from trainables.lifelong.config import Lifelong
from trainables.lifelong.notes import caveats
from trialtree import InputError
from trialtree.core.validation import checked


def config(**settings):
    """Return the config as a trial's driver receives it, after a round trip through JSON."""
    return Lifelong.model_validate(checked(Lifelong, settings, "file").model_dump(mode="json"))


@pytest.mark.parametrize(
    ("order", "task", "lr", "epochs", "c"),
    [
        ("similar-2", "tv", 1.75e-4, 9, 0.15),
        (["tv", "res"], "tv", 1.75e-4, 9, 0.15),
        ("random-3", "sql", 3e-4, 12, 0.05),
        ("random-3", "cnn", 1.75e-4, 9, 0.05),
        (["sst", "tv"], "tv", 1.75e-4, 12, 0.05),
    ],
)
def test_the_defaults_match_acm(order, task, lr, epochs, c):
    settings = config(order=order).for_task(task)
    modules, whole = settings.adaptation(task), settings.finetuning()
    assert (modules.optimiser.lr, modules.epochs, settings.fixed_start) == (lr, epochs, c)
    assert (whole.optimiser.lr, whole.optimiser.eps, whole.epochs) == (6.25e-5, 1e-4, 9)


def test_overrides_apply_by_scenario_then_order_then_task_and_change_only_their_fields():
    changes = {
        "K": 2,
        "q": 7,
        "by_order": {"random": {"q": 1, "n": 1, "mu": 1}, "sql+tv": {"n": 2, "mu": 2}},
        "by_task": {"tv": {"mu": 3, "K": 1}},
    }

    def found(order, task):
        settings = config(order=order, **changes).for_task(task)
        return settings.K, settings.q, settings.n, settings.mu

    assert found(["sql", "tv"], "tv") == (1, 1, 2, 3)
    assert found(["sql", "tv"], "sql") == (2, 1, 2, 2)
    assert found("random-4", "sql") == (2, 1, 1, 1)
    assert found("similar-1", "res") == (2, 7, 100, 0.25)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by_task": {"rez": {}}}, "by_task: unknown task 'rez'"),
        ({"by_task": {"res": {"epoch": 1}}}, "by_task.res.epoch. Did you mean 'epochs'"),
        ({"by_task": {"res": {"n": 600}}}, "n is 600, but representations is only 500"),
        ({"by_order": {"similar-9": {}}}, "unknown order 'similar-9'"),
        ({"by_order": {"res+tb": {}}}, "unknown task 'tb'"),
        ({"similarity": "cosine"}, "similarity: unknown choice 'cosine'. Give module:function"),
        ({"similarity": "nowhere:f"}, "can't import nowhere:f"),
        ({"similarity": "math:pi"}, "math:pi is not a function"),
        ({"scaling": 1}, "scaling: unknown choice 1"),
        ({"initialization": "math:nothing"}, "math has no 'nothing'"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        config(**settings)


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"method": "ewc", "lr": 0.1}, "ewc ignores lr"),
        ({"method": "ewc", "lr": 0.1, "whole_lr": 0.1}, None),
        ({"entropy": 0.1}, "dmea ignores entropy"),
        ({"centre": True, "similarity": "frequency"}, "centre has no effect"),
        ({"method": "acm", "scaling": "math:pow"}, "never calls math:pow"),
        ({"transfer": False, "similarity": "math:pow"}, "never calls math:pow"),
        ({"similarity": "math:pow"}, None),
    ],
)
def test_a_setting_that_the_method_never_reads_is_noted(settings, note):
    usual = list(caveats(Lifelong()))
    found = [text for text in caveats(Lifelong.model_validate(settings)) if text not in usual]
    if note:
        assert [note in text for text in found] == [True]
    else:
        assert not found
