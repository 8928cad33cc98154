"""`launch/train.py` under the real launchers, with ranks that are stopped, killed and stalled."""

import os
import shlex
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from benchmarks.training.launching import TRAIN, free_port, start_ranks
from tests.isolation import run_isolated
from tests.training.runs import SMALL, assert_same_model, checkpoints, names, sets, wait_until
from textent_dist import train

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("deepspeed"), reason="DeepSpeed needs Linux")]

DEEPSPEED = Path(sys.executable).with_name("deepspeed")
ON_CPU = os.environ | {"DS_ACCELERATOR": "cpu"}
CAPTURE = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def test_one_run_outlives_sigterm_a_killed_rank_and_a_stalled_one(corpus, tmp_path, owned):
    out, settings = tmp_path / "model", SMALL | {"train.batch_size": 2, "checkpoint.steps": 30}
    endless = [TRAIN, corpus, "--out", out, "--config", "paper", *sets(settings | {"train.epochs": 10**6})]

    def wait_for_progress(*processes):
        before = checkpoints(out)[-1:]
        wait_until(lambda: checkpoints(out)[-1:] > before, *processes)

    command = [DEEPSPEED, "--num_gpus", "2", "--master_port", str(free_port()), *endless]
    launcher = owned(subprocess.Popen(command, env=ON_CPU, **CAPTURE))
    wait_for_progress(launcher)
    family = psutil.Process(launcher.pid).children(recursive=True)
    listening = [port.laddr.ip for member in family for port in member.net_connections() if port.status == "LISTEN"]
    launcher.terminate()
    said = launcher.communicate(timeout=120)[0]
    assert set(listening) == {"127.0.0.1"}
    assert said.count("Stopped at step") == 1 and "2 ranks" in said and "Traceback" not in said

    for victim, fault in ((0, signal.SIGKILL), (1, signal.SIGSTOP)):
        ranks = list(map(owned, start_ranks(2, [*endless, "--set", "run.timeout=10"], as_srun=True, **CAPTURE)))
        wait_for_progress(*ranks)
        ranks[victim].send_signal(fault)
        said = ranks[1 - victim].communicate(timeout=120)[0]
        ranks[victim].kill()
        ranks[victim].communicate()
        assert ranks[1 - victim].returncode == 1 and f"error: rank {1 - victim} lost another rank" in said
        assert "Traceback" not in said

    settings["train.epochs"] = int(checkpoints(out)[-1].name.removeprefix("step-")) // 30 + 1
    torchrun = ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    assert "Resuming from" in run_isolated([*torchrun, *endless, *sets(settings)]).stderr
    assert names(tmp_path) == ["model"]
    train(corpus, tmp_path / "undisturbed", "paper", settings)
    assert_same_model(out, tmp_path / "undisturbed", exactly=False)


def test_two_hosts_from_a_hostfile(corpus, tmp_path):
    """Each host is a network namespace, and a virtual cable joins them."""
    (tmp_path / "hostfile").write_text("10.9.0.1 slots=1\n10.9.0.2 slots=1\n")
    launcher = ["deepspeed", "--hostfile", tmp_path / "hostfile", "--no_ssh", "--master_addr", "10.9.0.1"]
    arguments = [TRAIN, corpus, "--out", tmp_path / "model", *sets(SMALL)]
    first, second = (shlex.join(map(str, [*launcher, "--node_rank", host, *arguments])) for host in range(2))
    script = f"""
        set -e
        mount -t tmpfs tmpfs /run && ip netns add second
        ip link add cable type veth peer name cable netns second
        ip address add 10.9.0.1/24 dev cable && ip link set cable up
        ip -n second address add 10.9.0.2/24 dev cable && ip -n second link set cable up
        ip -n second link set lo up
        ip netns exec second {second} & {first}
        wait $!
        grep cable /proc/net/dev
    """
    result = run_isolated(["sh", "-c", script], env=ON_CPU | {"PATH": f"{os.environ['PATH']}:/usr/sbin"})
    assert int(result.stdout.splitlines()[-1].split()[1]) > 50_000, "the steps did not use the cable"
    train(corpus, tmp_path / "one", overrides=SMALL)
    assert_same_model(tmp_path / "model", tmp_path / "one", exactly=False)
