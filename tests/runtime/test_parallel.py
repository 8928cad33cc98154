import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from textent_dist import UserError
from textent_dist.runtime.parallel import Workers, map_partitions

WAYS = [{"workers": Workers(1)}, {"workers": Workers(2), "threads": True}, {"workers": Workers(2)}]


@pytest.mark.parametrize("way", WAYS)
def test_results_keep_their_order_and_an_endless_input_is_read_lazily(way):
    def square(table, part):
        time.sleep(0.02 * (part % 3 == 0))
        return table[part % 100] ** 2

    parts = itertools.count()
    with closing(map_partitions(square, parts, shared=np.arange(100), **way)) as results:
        assert list(itertools.islice(results, 12)) == [part**2 for part in range(12)]
    assert next(parts) <= 12 + 6


@pytest.mark.parametrize("way", WAYS)
def test_a_user_error_arrives_as_it_was(way):
    def refuse(_, part):
        raise UserError(f"part {part} is bad")

    with pytest.raises(UserError, match=r"^part 0 is bad$"):
        list(map_partitions(refuse, range(4), **way))


def test_one_partition_stays_here_and_none_gives_nothing():
    assert list(map_partitions(lambda *_: os.getpid(), [0], workers=Workers(2))) == [os.getpid()]
    assert not list(map_partitions(print, [], workers=Workers(2)))


def test_workers_map_shared_arrays_and_follow_the_directory(tmp_path, monkeypatch):
    def look(table, _):
        address = table.ctypes.data
        spans = {region.path: region.addr.split("-") for region in psutil.Process().memory_maps(grouped=False)}
        return [path for path, (low, high) in spans.items() if int(low, 16) <= address < int(high, 16)], os.getcwd()  # noqa: PTH109

    monkeypatch.chdir(tmp_path)
    first, *others = map_partitions(look, range(6), shared=np.ones(1 << 16), workers=Workers(2))
    assert first[0][0].endswith("job") and first[1] == str(tmp_path) and all(other == first for other in others)


def test_a_killed_workers_task_runs_again(tmp_path):
    def die_once(marker, part):
        if part == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    assert list(map_partitions(die_once, range(20), shared=tmp_path / "died", workers=Workers(2))) == list(range(20))
    assert (tmp_path / "died").exists()


@pytest.mark.slow
def test_a_task_that_always_kills_its_worker_ends_the_job():
    with pytest.raises(UserError, match="died 4 times"):
        list(map_partitions(lambda *_: os._exit(1), range(2), workers=Workers(2)))


@pytest.mark.slow
def test_a_script_needs_no_guard_and_its_workers_die_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time\n"
        "from textent_dist.runtime.parallel import Workers, map_partitions\n"
        "def work(_, part):\n"
        "    time.sleep(600 * part)\n"
        "    return os.getpid()\n"
        "for pid in map_partitions(work, range(3), workers=Workers(2)):\n"
        "    print(pid, flush=True)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as process:
        worker = psutil.Process(int(process.stdout.readline()))
        process.kill()
    assert worker.pid != process.pid
    deadline = time.monotonic() + 60
    try:
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    except psutil.NoSuchProcess:
        pass
