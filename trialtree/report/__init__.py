"""From a stored sweep to its tables, verdicts and figures."""
