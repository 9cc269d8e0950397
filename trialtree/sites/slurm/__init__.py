"""Submits a command to SLURM, and runs a sweep within a job."""
