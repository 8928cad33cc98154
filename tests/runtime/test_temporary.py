import os
import subprocess
import sys
import tempfile

import pytest

from textent_dist.runtime.temporary import temporary_folder

POOL = """
from textent_dist.runtime.parallel import Workers, map_partitions
results = map_partitions(max, range(9), shared=0, workers=Workers(2))
next(results)
"""
NUMBA_CACHE = """
from textent_dist.runtime import numba_cache
numba_cache._can_make = lambda _: False
numba_cache.ensure_numba_cache()
"""


@pytest.mark.parametrize("script", [POOL, NUMBA_CACHE], ids=["pool", "numba"])
def test_a_killed_runs_folder_goes_and_no_other(script, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (mine := tmp_path / "textent-notes").mkdir()
    command = [sys.executable, "-uc", f"{script}\nprint(); input()"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as run:
        run.stdout.readline()
        with temporary_folder():
            assert len(list(tmp_path.iterdir())) == 3
        run.kill()
    with temporary_folder() as folder:
        assert set(tmp_path.iterdir()) == {mine, folder}
    assert list(tmp_path.iterdir()) == [mine]
