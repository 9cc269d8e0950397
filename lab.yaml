# A cluster of your own machines, reached by SSH. Fill in the addresses, user and key, then run:
#
#   ray up lab.yaml
#   python -m platform.sweep dmea_ablations --store /a/folder/that/every/node/mounts
#
# Each machine reads its own settings, such as CUDA_VISIBLE_DEVICES or TRIALTREE_STORE, from
# ~/.trialtree/env. See docs/cluster.md.
cluster_name: trialtree-lab
auth_mode: token
docker: {}

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: researcher
  ssh_private_key: ~/.ssh/trialtree # Ray copies it to the head, so use a dedicated key.

# The mounts are listed one by one because Ray reads everything below a mount, even a .venv.
file_mounts:
  ~/trialtree/README.md: README.md
  ~/trialtree/constraints.txt: constraints.txt
  ~/trialtree/platform: platform
  ~/trialtree/pyproject.toml: pyproject.toml
  ~/trialtree/scripts: scripts
  ~/trialtree/search_spaces: search_spaces
  ~/trialtree/trainables: trainables
  ~/trialtree/trialtree: trialtree
rsync_exclude: [__pycache__]

setup_commands:
  - ~/trialtree/scripts/set-up-node
head_setup_commands:
  - ~/trialtree/scripts/set-up-login

# `ray stop` ends every Ray process that this user has on the machine.
head_start_ray_commands:
  - . ~/trialtree/scripts/node-env && ray stop
  - . ~/trialtree/scripts/node-env && python -m trialtree.remote.services 5000
  # Without --num-cpus=0, the head trains too. Autoscaler v2 is off because only v1 records the
  # head in its list of a lab's machines.
  - >-
    . ~/trialtree/scripts/node-env && RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --dashboard-port=8265
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/trialtree/scripts/node-env && ray stop
  - . ~/trialtree/scripts/node-env && ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
