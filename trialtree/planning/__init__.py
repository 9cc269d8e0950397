"""Turns a sweep file into trials, and reads the options of its scripts."""
