"""Lifelong sequence generation on GPT-2: DMEA (Qin, Chen and Joty, EMNLP 2023) and baselines."""

from trainables.lifelong import sketches as sketches  # The import registers the sketches.
from trainables.lifelong.stages.select import Traits
from trainables.lifelong.trial import run

__all__ = ["Traits", "run"]
