"""Where a command runs: this machine, a Ray cluster or SLURM."""
