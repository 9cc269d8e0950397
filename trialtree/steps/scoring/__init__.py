"""Reads a step's scores from what it has stored, so that reading them anew runs nothing."""
