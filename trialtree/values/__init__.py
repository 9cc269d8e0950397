"""Turns the values that stages take and return into bytes, and back."""
