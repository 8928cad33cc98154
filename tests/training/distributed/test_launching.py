"""What a rank reads before it imports DeepSpeed."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.training.launching import ROOT, TRAIN, start_ranks
from tests.training.runs import names
from textent_dist import UserError
from textent_dist.training.distributed.placement import Placement, find_placement
from textent_dist.training.distributed.settings import read_settings

JOB = "SLURM_NTASKS=32 SLURM_NNODES=4 SLURM_JOB_NODELIST=a[1-4] SLURM_JOB_ID=1234567"
SRUN = f"{JOB} SLURM_PROCID=9 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=16"


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ("", (0, 1, 0, True, "127.0.0.1", 29500)),
        ("RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 LOCAL_SIZE=2 MASTER_ADDR=a MASTER_PORT=7", (1, 2, 1, True, "127.0.0.1", 7)),
        (f"RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=a {SRUN}", (3, 4, 1, False, "a", 24567)),
        (f"{SRUN} SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=gpu[03-05,09],b1", (9, 16, 1, False, "gpu03", 24567)),
        (f"{SRUN} SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=r[1,2]n[7-8]", (9, 16, 1, False, "r1n7", 24567)),
        (f"{SRUN} SLURM_STEP_NUM_NODES=1 SLURM_STEP_NODELIST=big", (9, 16, 1, True, "127.0.0.1", 24567)),
        (f"{JOB} SLURM_PROCID=0 SLURM_LOCALID=0", (0, 1, 0, True, "127.0.0.1", 24567)),  # a batch script, without srun
    ],
)
def test_each_launchers_environment_is_read(environment, expected):
    assert find_placement(dict(pair.split("=") for pair in environment.split())) == Placement(*expected)


def test_several_hosts_need_an_address():
    with pytest.raises(UserError, match="MASTER_ADDR"):
        find_placement({"RANK": "0", "WORLD_SIZE": "2"})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("gradient_clipping", 1.0),
        ("gradient_accumulation_steps", 2),
        ("zero_optimization", {"stage": 2}),
        ("zero_optimization", {"stage": 0, "offload_optimizer": {"device": "cpu"}}),
        ("fp16", {"enabled": True}),
        ("bf16", True),
        ("optimizer", {"type": "Adam"}),
        ("scheduler", {"type": "WarmupLR"}),
        ("train_batch_size", 64),
        ("sparse_gradients", True),
        ("communication_data_type", "fp16"),
        ("activation_checkpointing", {}),
        ("tensorboard", True),
        ("comms_logger", {"enable": True}),
    ],
)
def test_a_harmful_setting_is_refused_by_name(tmp_path, key, value):
    (tmp_path / "ds.json").write_text(json.dumps({key: value}))
    with pytest.raises(UserError, match=f"ds.json: (unknown key )?{key}"):
        read_settings(tmp_path / "ds.json", 100)


def test_harmless_settings_pass(tmp_path):
    settings = {"train_batch_size": 100, "fp16": {"enabled": False, "loss_scale": 0}, "csv_monitor": {"enabled": True}}
    (tmp_path / "ds.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    assert read_settings(tmp_path / "ds.json", 100) == {"csv_monitor": {"enabled": True}}
    assert read_settings(None, 100)["tensorboard"] == {"enabled": True}


def test_a_host_reports_bad_input_once(corpus, tmp_path):
    (tmp_path / "ds.json").write_text('{"gradient_clipping": 1}')
    arguments = [
        TRAIN,
        "--local_rank=0",
        corpus,
        "--out",
        tmp_path / "model",
        "--deepspeed_config",
        tmp_path / "ds.json",
    ]
    first, second = start_ranks(2, arguments, stderr=subprocess.PIPE, text=True)
    assert "gradient_clipping is 1, which is refused" in first.communicate()[1] and first.returncode == 1
    assert second.communicate()[1] == "" and names(tmp_path) == ["ds.json"]


@pytest.mark.slow
def test_a_rank_without_a_gpu_says_so_itself(corpus, tmp_path):
    with_one_gpu = (
        "import torch; from textent_dist.cli.train import launch; "
        "from textent_dist.training.distributed import launcher; "
        "launcher.has_gpu, torch.cuda.device_count = lambda: True, lambda: 1; launch()"
    )
    second = os.environ | {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}
    second["TRITON_INTERPRET"] = "0"
    command = [sys.executable, "-c", with_one_gpu, corpus, "--out", tmp_path / "model"]
    result = subprocess.run(command, env=second, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("error: rank 1 has no GPU of its own among the 1")


@pytest.mark.parametrize("status", [0, 1, 143])
def test_the_slurm_job_requeues_only_after_sigterm(status):
    """Shell functions stand in for Slurm."""
    slurm = f'srun() {{ echo "${{@: -4}}"; return {status}; }}; scontrol() {{ echo "$@"; }}; SLURM_JOB_ID=7'
    command = ["bash", "-c", f"{slurm}; . launch/slurm/train.sbatch docs.jsonl --out model"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["launch/train.py docs.jsonl --out model"] + ["requeue 7"] * (status == 143)
    assert result.returncode == status


@pytest.mark.parametrize(("legs_before", "passed"), [(0, "docs.jsonl --restart"), (1, "docs.jsonl")])
def test_a_requeued_slurm_job_does_not_restart_again(legs_before, passed):
    slurm = f'srun() {{ echo "$@"; }}; SLURM_RESTART_COUNT={legs_before}'
    command = ["bash", "-c", f"{slurm}; . launch/slurm/train.sbatch docs.jsonl --restart"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).endswith(f"launch/train.py {passed}\n")
