import sys
from pathlib import Path

import pytest

from tests.isolation import run_isolated


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["local", "from-file"])
def test_ray_contacts_nothing_outside_its_cluster(cluster):
    pytest.importorskip("ray")
    run_isolated([sys.executable, Path(__file__).with_name("watched_ray.py"), cluster])
