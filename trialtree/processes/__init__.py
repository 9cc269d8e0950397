"""Lets one warm process run many trials or stages, each as if the process were new."""
