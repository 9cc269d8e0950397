"""Lifelong sequence generation on GPT-2 with DMEA (Qin, Chen and Joty, EMNLP 2023)."""

from trainables.lifelong.trial import run

__all__ = ["run"]
