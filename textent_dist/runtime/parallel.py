"""The one "map over partitions": in this process, on local processes or on a Ray cluster."""

import itertools
import mmap
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

from textent_dist.io.outputs import explaining_full_disk
from textent_dist.runtime.cores import count_cores
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import require
from textent_dist.runtime.temporary import temporary_folder

Part = TypeVar("Part")
Result = TypeVar("Result")

ATTEMPTS = 4
_TASKS_PER_WORKER = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ALIGNMENT = 64


@dataclass(frozen=True)
class Workers:
    count: int = 0
    """How many processes; 0 is one for each core."""
    ray: str | None = None
    """The address of a Ray cluster, "auto" for the one that runs this job, or "local" to start one."""

    def __post_init__(self) -> None:
        require(self.count >= 0, "--workers", self.count, "a positive number, or 0 for all cores")

    @property
    def processes(self) -> int:
        """How many run on this machine."""
        return self.count or count_cores()


def map_partitions(
    function: Callable[[Any, Part], Result],
    partitions: Iterable[Part],
    *,
    shared: Any = None,
    workers: Workers = Workers(),
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(shared, partition)` in input order, reading a few partitions ahead.

    `shared` reaches each worker once, and its arrays are mapped, not copied: do not write to them. The task of a lost
    worker runs again, so `function` must be safe to repeat. A single partition stays in this process, unless on Ray.
    With `threads`, so do all the others: that saves a small job the second that processes take to start.
    """
    rest = iter(partitions)
    head = list(itertools.islice(rest, 1 if workers.count == 1 else 2))
    parts = itertools.chain(head, rest)
    if not head or (workers.ray is None and (len(head) == 1 or workers.processes == 1)):
        yield from (function(shared, part) for part in parts)
        return
    job = _Job(function, shared, Path.cwd())
    local_pool = _ThreadPool if threads else _LocalPool
    pool: _Pool = _RayPool(job, workers) if workers.ray else local_pool(job, workers)
    with closing(pool):
        for part in parts:
            pool.submit(part)
            while len(pool.pending) >= pool.size() * _TASKS_PER_WORKER:
                yield pool.next_result()
        while pool.pending:
            yield pool.next_result()


def batched(items: Iterable[Part], size: Callable[[Part], int], limit: int) -> Iterator[list[Part]]:
    """Partitions of a stream: each ends once the sizes of its items reach `limit`."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        if (total := total + size(item)) >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


@dataclass(frozen=True)
class _Job:
    function: Callable[[Any, Any], Any]
    shared: Any
    directory: Path

    def run(self, part: Any) -> Any:
        # Relative paths mean what they mean to the caller, wherever the two share a file system.
        if self.directory.is_dir():
            os.chdir(self.directory)
        return self.function(self.shared, part)


class _Pool(Protocol):
    """Runs a job's tasks, and gives their results in the order in which they were submitted."""

    pending: deque

    def size(self) -> int: ...
    def submit(self, part: Any) -> None: ...
    def next_result(self) -> Any: ...
    def close(self) -> None: ...


def _workers_lost() -> UserError:
    return UserError(f"a worker died {ATTEMPTS} times on one task, most likely for lack of memory; use fewer --workers")


class _ThreadPool:
    def __init__(self, job: _Job, workers: Workers) -> None:
        self.pending: deque = deque()
        self._job, self._count = job, workers.processes
        self._executor = ThreadPoolExecutor(self._count)

    def size(self) -> int:
        return self._count

    def submit(self, part: Any) -> None:
        self.pending.append(self._executor.submit(self._job.function, self._job.shared, part))

    def next_result(self) -> Any:
        return self.pending.popleft().result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class _LocalPool:
    """Loky's workers are fresh interpreters that do not run the caller's script again, and they outlast one map."""

    def __init__(self, job: _Job, workers: Workers) -> None:
        self.pending: deque = deque()
        self._count = workers.processes
        with ExitStack() as files:
            self._job = _write_job(job, files.enter_context(temporary_folder()) / "job")
            self._files = files.pop_all()

    def size(self) -> int:
        return self._count

    def submit(self, part: Any) -> None:
        self.pending.append((part, self._start(part)))

    def _start(self, part: Any) -> Any:
        import loky

        # This replaces an executor that has lost a worker.
        self._executor = loky.get_reusable_executor(
            self._count, initializer=_enter_worker, initargs=(os.getpid(),), env=_ONE_THREAD
        )
        return self._executor.submit(_run_locally, self._job, part)

    def next_result(self) -> Any:
        from loky.process_executor import TerminatedWorkerError

        def lost(future: Any) -> bool:
            return isinstance(future.exception(), TerminatedWorkerError)

        attempts = 1
        while lost(self.pending[0][1]):
            if attempts == ATTEMPTS:
                raise _workers_lost()
            attempts += 1
            log.warning("a worker died; its tasks run again")
            # Wait for all before starting any, so that the broken executor is replaced only once.
            tasks = [(part, future, lost(future)) for part, future in self.pending]
            self.pending = deque((part, self._start(part) if is_lost else future) for part, future, is_lost in tasks)
        return self.pending.popleft()[1].result()

    def close(self) -> None:
        if self.pending:
            self._executor.shutdown(kill_workers=True)
        self._files.close()


_Spans = tuple[tuple[int, int], ...]


def _write_job(job: _Job, path: Path) -> tuple[Path, _Spans]:
    """Write the pickled job and then its arrays, so that all workers map the same pages. Returns their byte ranges."""
    import cloudpickle

    arrays: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(job, protocol=5, buffer_callback=arrays.append)
    spans = []
    with explaining_full_disk(path), path.open("wb") as file:
        for piece in (pickled, *(array.raw() for array in arrays)):
            file.write(bytes(-file.tell() % _ALIGNMENT))
            start = file.tell()
            spans.append((start, start + file.write(piece)))
    return path, tuple(spans)


@lru_cache(maxsize=2)
def _read_job(path: Path, spans: _Spans) -> _Job:
    with path.open("rb") as file:
        pages = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    pickled, *arrays = (pages[start:end] for start, end in spans)
    return pickle.loads(pickled, buffers=arrays)


def _run_locally(job: tuple[Path, _Spans], part: Any) -> Any:
    return _read_job(*job).run(part)


def _enter_worker(parent: int) -> None:
    """Set up a new worker process. `parent` is passed in, since it may have died before this worker began."""
    import loky.process_executor

    # Loky would take a worker that has mapped a large model for one that leaks, and replace it.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[parent], daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


class _RayPool:
    def __init__(self, job: _Job, workers: Workers) -> None:
        from textent_dist.runtime.ray_cluster import connect

        assert workers.ray
        self.pending: deque = deque()
        self._ray = connect(workers.ray, workers.processes)
        self._count = workers.count
        # Inside a tuple the reference is passed as it is, and each worker fetches the job only once.
        self._job = (self._ray.put(job),)
        self._task = self._ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(_run_on_ray)

    def size(self) -> int:
        return self._count or max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(self, part: Any) -> None:
        self.pending.append(self._task.remote(self._job, part))

    def next_result(self) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(self.pending.popleft())
        except errors.RayTaskError as error:
            raise error.cause from error
        except (errors.WorkerCrashedError, errors.OutOfMemoryError, errors.NodeDiedError):
            raise _workers_lost() from None

    def close(self) -> None:
        for task in self.pending:
            self._ray.cancel(task)


@lru_cache(maxsize=2)
def _fetch_job(reference: Any) -> _Job:
    import ray

    return ray.get(reference)


def _run_on_ray(job: tuple[Any], part: Any) -> Any:
    return _fetch_job(*job).run(part)
