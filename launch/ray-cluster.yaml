# A Ray cluster of machines that you reach over SSH. Fill in the capitals, then: ray up launch/ray-cluster.yaml
# On each machine, a login shell must find the `python` and `ray` of an install of textent-dist[ray].
# `ray up` copies this machine's ~/.ray/auth_token to them, and makes one if there is none. Every client needs it.
cluster_name: textent

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: []

auth:
  ssh_user: USER_NAME
  ssh_private_key: PRIVATE_KEY_FILE

# Folders to copy to every machine, as REMOTE: LOCAL. A suite's files are needed on the head alone.
file_mounts: {}

# Ray's own start commands begin with `ray stop`, which ends every Ray process on a machine, other people's too.
# These also keep Ray from contacting anything outside the cluster. With statistics off it would still report that they
# are off, so it gets no URL to report to. The second variable stops it from finding its address by way of a public DNS
# server, and the workers' command does the same before it runs `ray start`.
head_start_ray_commands:
  - >-
    RAY_USAGE_STATS_REPORT_URL=none RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
    ray start --head --node-ip-address=HEAD_ADDRESS --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - python -m textent_dist.runtime.ray_cluster $RAY_HEAD_IP:6379
