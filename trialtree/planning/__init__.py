"""Turning a sweep file into trials: its schema, the code snapshot, the manifest and reruns."""
