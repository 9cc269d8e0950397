"""Benchmarks of trialtree against the libraries' documented usage. See docs/benchmarks.md."""
