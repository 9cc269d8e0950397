"""Builds the report of a stored sweep: its tables, verdicts and figures."""
