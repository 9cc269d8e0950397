"""Finds a cluster, submits a command to it as a Ray job, and follows the job's output."""
