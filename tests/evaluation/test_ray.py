import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.isolation import run_isolated
from textent_dist.evaluation.suite import run_suite
from textent_dist.runtime.parallel import Workers


@pytest.mark.slow
def test_a_real_cluster_takes_both_kinds_of_submission_and_survives_a_lost_worker(world):
    """One test, because a cluster takes long to start."""
    if os.geteuid() or not (Path("/usr/sbin/sshd").exists() and shutil.which("rsync")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root, and Debian's openssh-server and rsync")
    expected = run_suite(world / "suite.toml", world / "here", Workers(1))["results"]
    run_isolated([sys.executable, Path(__file__).with_name("on_cluster.py"), world])
    assert (world / "died").exists()
    for out in ("by-submit", "by-job"):
        assert json.loads((world / out / "results.json").read_text())["results"] == expected
        assert (world / out / "report.html").exists()
