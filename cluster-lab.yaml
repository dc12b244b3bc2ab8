# A lab's own machines, which you can reach by SSH with one key. See docs/clusters.md.
cluster_name: ssl-sweep-lab
provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11]
auth: {ssh_user: you, ssh_private_key: ~/.ssh/id_ed25519}
auth_mode: token
head_setup_commands:
  - bash ~/ssl-sweep/cluster-setup.sh head

# From here on, the same as cluster.yaml.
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
