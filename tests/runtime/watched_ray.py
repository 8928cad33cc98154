"""Run by test_ray_cluster.py, inside isolation: use Ray with the product's own settings alone, and watch it.

Web requests go to a proxy here, which notes and refuses them. The kernel counts every other attempt to leave loopback.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import yaml

from tests.isolation import ROOT
from textent_dist.runtime.parallel import Workers, map_partitions

HEAD = "127.0.0.2"
BOOTSTRAP = Path.home() / "ray_bootstrap_config.yaml"


def start_proxy():
    listener, requests = socket.create_server(("127.0.0.1", 0)), []

    def serve():
        while True:
            with listener.accept()[0] as client:
                requests.append(client.recv(200))

    threading.Thread(target=serve, daemon=True).start()
    proxy, direct = f"http://127.0.0.1:{listener.getsockname()[1]}", f"localhost,127.0.0.1,{HEAD}"
    os.environ.update(http_proxy=proxy, https_proxy=proxy, no_proxy=direct, NO_PROXY=direct)
    return requests


def unroutable_attempts():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    ipv6 = Path("/proc/net/snmp6")
    ipv6_counts = dict(map(str.split, ipv6.read_text().splitlines())) if ipv6.exists() else {}
    return int(values[names.index("OutNoRoutes")]) + int(ipv6_counts.get("Ip6OutNoRoutes", 0))


def start_cluster():
    """The commands of the cluster file, as `ray up` runs them: it first gives the head that file and a token."""
    text = (ROOT / "launch" / "ray-cluster.yaml").read_text().replace("HEAD_ADDRESS", HEAD)
    BOOTSTRAP.write_text(text)
    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, stdout=subprocess.DEVNULL)
    cluster, small = yaml.safe_load(text), " --object-store-memory=100000000"
    (head,), (worker,) = cluster["head_start_ray_commands"], cluster["worker_start_ray_commands"]
    # The head has no cores, so that every task runs on the worker.
    subprocess.run(f"{head} --num-cpus=0 --no-monitor {small}", shell=True, check=True)
    subprocess.run(f"export RAY_HEAD_IP={HEAD}; {worker} --num-cpus=1 {small}", shell=True, check=True)


def main(cluster):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    requests = start_proxy()
    for name in [name for name in os.environ if name.startswith("RAY_") and name != "RAY_TMPDIR"]:
        del os.environ[name]
    BOOTSTRAP.unlink()
    if cluster == "from-file":
        start_cluster()
    workers = Workers(1, "local" if cluster == "local" else f"{HEAD}:6379")
    assert list(map_partitions(max, range(3), shared=1, workers=workers)) == [1, 1, 2]
    time.sleep(3)  # Ray reaches out from background processes, soon after they start
    assert not requests, requests
    assert not unroutable_attempts(), f"{unroutable_attempts()} attempts to leave loopback"


if __name__ == "__main__":
    main(sys.argv[1])
