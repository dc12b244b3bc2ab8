# A small head, and spot GPUs that start when trials wait and end when idle. See docs/clusters.md.
cluster_name: ssl-sweep
max_workers: 8
idle_timeout_minutes: 5

# Ray's own security group lets in only SSH. Reach Ray's ports and dashboard through an SSH tunnel.
provider: {type: aws, region: us-west-2, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # the head runs the sweep's driver, but no trials
    node_config: &machine
      InstanceType: m6i.xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: ssl-sweep}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      <<: *machine
      InstanceType: g5.2xlarge
      # Room for the unpacked arrays of every shipped space; see docs/streaming.md.
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 400, VolumeType: gp3}}]
      InstanceMarketOptions: {MarketType: spot}

initialization_commands:
  # A new machine is updating itself, and `update` fails at once on its lock, whatever the timeout.
  - for _ in $(seq 300); do sudo apt-get update -qq && exit; sleep 2; done; exit 1
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv tmux
head_setup_commands:
  - bash ~/ssl-sweep/cluster-setup.sh head
  - pip install --quiet boto3

# From here on, the same as cluster-lab.yaml.
# Ray reads every file below these paths, whatever rsync excludes, so the clone itself is not one.
file_mounts:
  ~/ssl-sweep/ssl_lib: ssl_lib
  ~/ssl-sweep/sweep: sweep
  ~/ssl-sweep/search_spaces: search_spaces
  ~/ssl-sweep/pyproject.toml: pyproject.toml
  ~/ssl-sweep/README.md: README.md
  ~/ssl-sweep/LICENSE: LICENSE
  ~/ssl-sweep/ssl-sweep.sbatch: ssl-sweep.sbatch
  ~/ssl-sweep/cluster-setup.sh: cluster-setup.sh
  ~/.ssl-sweep.env: cluster.env
cluster_synced_files: [~/.ssl-sweep-versions.txt]
rsync_exclude: [.git, __pycache__]
setup_commands: []
worker_setup_commands:
  - bash ~/ssl-sweep/cluster-setup.sh worker
head_start_ray_commands:
  - ray stop
  # Ray 2.61's newer autoscaler never starts a lab's workers.
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_enable_autoscaler_v2=0 ray start --head --port=6379
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n "$(ulimit -Hn)"; ray start --address="$RAY_HEAD_IP:6379"
