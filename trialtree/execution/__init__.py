"""Runs one trial and one stage. Only the `ray` subpackage depends on Ray."""
