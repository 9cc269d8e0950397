"""Two-stage BART on CommonGen (Yang et al., "Bridging the Gap between Pre-Training and
Fine-Tuning for Commonsense Generation"). `trial.py` has the method; docs/bart.md is the manual.
"""

from trainables.commongen import sketches as sketches  # Importing it declares them.
from trainables.commongen.trial import run

__all__ = ["run"]
