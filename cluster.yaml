# An AWS cluster whose GPU workers scale up from zero. In the checkout, with AWS credentials, run:
#
#   ray up cluster.yaml
#   python -m platform.sweep dmea_ablations
#
# Omitted keys take Ray's defaults, several of which are unsafe. See docs/cluster.md.
cluster_name: trialtree
max_workers: 8
upscaling_speed: 8.0
idle_timeout_minutes: 5
auth_mode: token
docker: {}

provider:
  type: aws
  region: us-east-1
  availability_zone: us-east-1a,us-east-1b,us-east-1c,us-east-1d
  cache_stopped_nodes: false # A stopped node's disk is still billed.
  security_group:
    # Ray opens SSH to the outside, and all ports between the nodes. This opens nothing more.
    GroupName: trialtree-ssh-only
    IpPermissions: []

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {CPU: 0} # The head runs no training.
    node_config:
      InstanceType: r6i.xlarge # Its 32 GB limit how many worker groups run at once.
      # Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) 20261110. An image id is valid
      # in one region only.
      ImageId: &image ami-020971c2de8d4cbca
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    min_workers: 0
    max_workers: 8
    # The GPU model is part of the key of every stage that runs on the GPU.
    resources: {CPU: 8, GPU: 1, "accelerator_type:A10G": 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot} # Remove this line for on-demand instances.
      ImageId: *image
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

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
rsync_filter: []
cluster_synced_files: []
file_mounts_sync_continuously: false

initialization_commands: []
setup_commands:
  # METEOR needs Java. Retry, because a new machine's automatic updates hold apt's lock at first.
  - >-
    for try in $(seq 60); do
    sudo apt-get update -qq &&
    sudo DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt-get install -qq default-jre-headless python3-pip && exit 0;
    sleep 10; done; exit 1
  - ~/trialtree/scripts/set-up-node
head_setup_commands:
  - ~/trialtree/scripts/set-up-login
worker_setup_commands: []

head_start_ray_commands:
  - . ~/trialtree/scripts/node-env && ray stop
  # Creates the bucket trialtree-ACCOUNT-REGION, and starts MLflow on 127.0.0.1:5000.
  - . ~/trialtree/scripts/node-env && python -m trialtree.remote.services 5000
  # The image's LD_LIBRARY_PATH would put its CUDA libraries ahead of those that torch brings.
  - >-
    unset LD_LIBRARY_PATH && . ~/trialtree/scripts/node-env && ulimit -n 65536 &&
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --dashboard-port=8265
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/trialtree/scripts/node-env && ray stop
  - >-
    unset LD_LIBRARY_PATH && . ~/trialtree/scripts/node-env && ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
