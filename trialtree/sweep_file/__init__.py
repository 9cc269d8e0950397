"""Reads and validates a sweep file."""
