"""The work behind each command, such as running a sweep, estimating its cost or rescoring it."""
