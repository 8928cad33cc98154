"""Run by test_ray.py, inside isolation: start a cluster from launch/ray-cluster.yaml over SSH, and use it."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.isolation import ENVIRONMENT, ROOT
from textent_dist import UserError
from textent_dist.runtime.parallel import Workers, map_partitions

HOME = Path.home()


def run(*command):
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL)


def start_sshd():
    for key in ("host_key", "user_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", HOME / key)
    # sshd wants this folder. The mount is seen in this namespace alone.
    run("mount", "-t", "tmpfs", "none", "/run")
    Path("/run/sshd").mkdir()
    passed = " ".join(f"{name}={os.environ[name]}" for name in (*ENVIRONMENT, "HOME", "RAY_TMPDIR", "PYTHONPATH"))
    (HOME / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {HOME}/host_key\nAuthorizedKeysFile {HOME}/user_key.pub\n"
        f"StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\nSetEnv {passed}\n"
    )
    (HOME / ".bashrc").write_text(f"export PATH={os.environ['PATH']}\n")
    run("/usr/sbin/sshd", "-f", HOME / "sshd_config")


def cluster_file():
    text = (ROOT / "launch" / "ray-cluster.yaml").read_text()
    filled = {"HEAD_ADDRESS": "127.0.0.1", "USER_NAME": "root", "PRIVATE_KEY_FILE": str(HOME / "user_key")}
    filled["ray start --head"] = "ray start --head --num-cpus=2 --object-store-memory=200000000"
    for blank, value in filled.items():
        assert blank in text
        text = text.replace(blank, value)
    (HOME / "cluster.yaml").write_text(text)
    return HOME / "cluster.yaml"


def die_once(shared, part):
    marker, table = shared
    if part == 3 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if part < 0:
        raise UserError("a bad part")
    return table[part], table.flags.writeable


def main(world):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    start_sshd()
    cluster, job = cluster_file(), ROOT / "launch" / "evaluate.py"
    run("ray", "up", "--yes", "--no-config-cache", cluster)
    run("ray", "submit", cluster, job, "--", world / "suite.toml", "--out", world / "by-submit")
    arguments = "python", job.name, world / "suite.toml", "--out", world / "by-job"
    run("ray", "job", "submit", "--address", "http://127.0.0.1:8265", "--working-dir", job.parent, "--", *arguments)

    # Arrays that come out of the object store without a copy are read-only.
    shared, workers = (world / "died", np.arange(100_000)), Workers(ray="auto")
    assert list(map_partitions(die_once, range(9), shared=shared, workers=workers)) == [(n, False) for n in range(9)]
    with pytest.raises(UserError, match=r"^a bad part$"):
        list(map_partitions(die_once, [0, -1], shared=shared, workers=workers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
