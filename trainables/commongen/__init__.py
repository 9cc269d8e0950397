"""Two-stage BART on CommonGen.

This package implements Yang et al., "Bridging the Gap between Pre-Training and Fine-Tuning for
Commonsense Generation". The method is in `trial.py`, and docs/bart.md is the manual.
"""

from trainables.commongen import sketches as sketches  # The import registers the sketches.
from trainables.commongen.trial import run

__all__ = ["run"]
