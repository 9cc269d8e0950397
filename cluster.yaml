# GPU workers on AWS, from zero upwards. In the checkout, with AWS credentials:
#
#   ray up cluster.yaml
#   python -m platform.sweep dmea_ablations
#
# A key that is left out takes Ray's default, and several of those are unsafe. See docs/cluster.md.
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
    # Ray opens SSH to the outside, and all ports between the nodes. Nothing is added to that.
    GroupName: trialtree-ssh-only
    IpPermissions: []

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {CPU: 0} # No training.
    node_config:
      InstanceType: m6i.xlarge
      # Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) 20261110. An image's id holds
      # in one region only.
      ImageId: &image ami-020971c2de8d4cbca
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    min_workers: 0
    max_workers: 8
    # The GPU's model enters the keys of the stages that use it.
    resources: {CPU: 8, GPU: 1, "accelerator_type:A10G": 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot} # Without this line, on demand.
      ImageId: *image
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# Named one by one, as Ray reads all that lies below a mount, a .venv too.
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
  # Java runs METEOR. A new machine's own updates hold apt's lock for a while.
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
  # Makes the bucket trialtree-ACCOUNT-REGION, and starts MLflow on 127.0.0.1:5000.
  - . ~/trialtree/scripts/node-env && python -m trialtree.remote.services 5000
  - >-
    . ~/trialtree/scripts/node-env && ulimit -n 65536 &&
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --dashboard-port=8265
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/trialtree/scripts/node-env && ray stop
  - >-
    . ~/trialtree/scripts/node-env && ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
