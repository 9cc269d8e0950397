"""Reads what a script accepts on its command line, without running or importing it."""
