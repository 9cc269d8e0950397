# SLURM jobs for a sweep. On a login node, run:
#   trialtree sweep dmea_ablations --cluster slurm.yaml
# docs/slurm.md lists all the keys. An empty one takes the site's default.

partition:
account:
qos:
constraint:

# Worker jobs are submitted while stages wait, and end when they are idle.
max_jobs: 8          # Remove this and `coordinator` to run the sweep in one fixed allocation.
gpus_per_node: 1     # For each job. Make a job large enough for the largest stage.
cpus_per_task: 4     # For each job. All the trials in a job share them.
mem_gb: 16           # For each job.
timeout_min: 240     # Stages save their checkpoints before this limit, and the job is replaced.
signal_delay_s: 90   # How long before the limit a job stops. Stages get half of that to save.

# The sweep itself runs in a small job without GPUs. These keys replace those above for that job.
coordinator:
  partition:         # Name one for CPUs if the one above takes only jobs with GPUs.
  timeout_min: 1440  # Its worker jobs end with it, so ask for as much as the site allows.
max_num_timeout: 10  # How often it may be requeued at its limit. A preemption does not count.

# Shell commands that run first in every job. The jobs already have your environment.
setup:
  # - export HF_HUB_OFFLINE=1

# Any other options of sbatch, such as {reservation: lab, tmp: 100G} or {clusters: wice}.
additional_parameters:
