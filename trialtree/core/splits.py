"""Rules that infer from a metric's name which data split it was computed on."""

import re
from collections.abc import Iterable

VALIDATION = ("valid", "val", "validation", "dev")
_EVAL = re.compile(r"(?<![^/])eval(?=[_/])", re.IGNORECASE)
"""The prefix that Hugging Face's Trainer gives to validation metrics."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TEST = re.compile(r"(?:dev|eval|news|best|final)?test(?!s$|ed$|imon|ament|case)(?P<rest>.*)|tst")
"""`test`, also where it runs into another word. `latest` and `tests` name no split."""
_USUALLY_TEST = re.compile(r"\b(?:predict|(?:hold|held) ?out)\b")
"""Other names of the test split, unless the metric also names validation. Trainer uses one."""
_FILLERS = ("eval", "set", "ing", "split", "data")


def is_test(metric: str) -> bool:
    """Return whether the name marks a metric as computed on test data.

    Examples are `test/f1`, `testAcc`, `eval_testset_f1`, `devtest_bleu` and `predict_loss`.
    """
    words = _words(metric)
    if any(map(_TEST.fullmatch, words)) or "test" in re.findall(r"[a-z]+", metric.lower()):
        return True
    return bool(_USUALLY_TEST.search(" ".join(words))) and not _has_validation_word(metric)


def is_validation(metric: str) -> bool:
    """Return whether the metric's name marks it as computed on validation data.

    It must have a word in `VALIDATION` or the prefix `eval_` or `eval/`, and be no test metric.
    """
    return not is_test(metric) and (_has_validation_word(metric) or bool(_EVAL.search(metric)))


def is_training(metric: str) -> bool:
    """Return whether the metric's name contains the word `train`."""
    return "train" in _words(metric)


def on_test(metric: str) -> str:
    """Return the name of a validation metric on the test split: `test/score` for `valid/score`."""
    if not _has_validation_word(metric):
        return _EVAL.sub("test", metric)
    return _WORD.sub(lambda word: "test" if word[0].lower() in VALIDATION else word[0], metric)


def counterpart(metric: str, names: Iterable[str]) -> str | None:
    """Return the test metric among `names` that measures the same as `metric`, if there is one."""
    same = [name for name in names if is_test(name) and _measure(name) == _measure(metric)]
    return on_test(metric) if on_test(metric) in same else next(iter(same), None)


def _measure(metric: str) -> str:
    """Return a name without its split and its separators: `f1` for `eval_testset_F1`."""
    words = re.findall(rf"{_WORD.pattern}|\d+", metric)
    kept = []
    for word in _USUALLY_TEST.sub("", " ".join(words).lower()).split():
        rest = (test["rest"] or "") if (test := _TEST.fullmatch(word)) else word
        kept += [] if rest in (*VALIDATION, *_FILLERS) else [rest]
    return "".join(kept)


def _has_validation_word(metric: str) -> bool:
    return any(word in VALIDATION for word in _words(metric))


def _words(metric: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(metric)]
