"""A pool of threads that share out the work of a Numba kernel.

Numba's and OpenMP's pools give each thread a fixed share and wait for all. Once another process takes a core, that is
several times slower than one thread. Here whoever is free takes the next part, and the caller waits only for parts
that have begun.

A job is one call of a kernel over range(items), cut into parts. Every such kernel has this form:

    def kernel(worker_state, *arguments):
        while take(worker_state):
            for item in range(worker_state[FIRST], worker_state[END]):
                ...

The protocol, in which the caller is thread 0 and the others are workers:

1. `Team.start` makes the job's counters, which all threads share and change only atomically. It puts the job in the
   workers' inboxes, each with a `worker_state` of its own, and they call the kernel.
2. `take` adds 1 to the counter _BEGUN. A thread that finds it below the number of parts is owed one part, and
   `_claim_part` finds it. The thread's next `take` adds 1 to _ENDED.
3. `Team.join` calls the kernel on the caller too, and returns when _ENDED equals the number of parts. A worker that
   comes late finds nothing owed to it, and so touches none of the job's arrays.
4. Waking a sleeping thread costs as much as a small job. So a worker with no part left stays in `take` for a short
   while, outside the GIL, and yields its core to anyone who wants it. It leaves as soon as the team's `latest_job`
   shows a newer job than its own, which is then in its inbox already.

The caller may run other jobs between `start` and `join`. The workers take up jobs in the order of their starts.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from textent_dist.kernels.cpu.lanes import inlined, lean_kernel

# A `worker_state` is an int64 array with one thread's view of a job. Kernels read its first four fields.
PART = 0  # the part in hand, or -1 before the first
PARTS = 1  # how many the job has
FIRST, END = 2, 3  # the part in hand is range(FIRST, END) of the items
_ITEMS = 4
_THREADS = 5
_COUNTERS = 6  # the address of the job's counters
_LATEST_JOB = 7  # the address of the team's `latest_job`
_JOBS_STARTED = 8  # how many jobs the team had started when this state was made
_THREAD = 9  # 0 for the caller

# A job's counters. From _CLAIMED on there is one for each thread, which counts the claims on that thread's share.
_BEGUN, _ENDED, _CLAIMED = range(3)

_MAX_YIELDS = 1500
_SLEEP_SECONDS = 5e-5

if sys.platform == "win32":
    _YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD = ctypes.CDLL(None).sched_yield
# Called by name, since a kernel that holds a function's address cannot be cached.
binding.add_symbol("textent_yield", ctypes.cast(_YIELD, ctypes.c_void_p).value)
_yield_core = types.ExternalFunction("textent_yield", types.intc())


@intrinsic
def _fetch_add(_: Any, array_address: Any, index: Any, amount: Any) -> Any:
    """Atomically add to one value of the int64 array at an address, and return the value before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array_address, index, amount = arguments
        array = builder.inttoptr(array_address, ir.IntType(64).as_pointer())
        return builder.atomic_rmw("add", builder.gep(array, [index]), amount, "seq_cst")

    return types.int64(types.int64, types.int64, types.int64), generate


@inlined
def _atomic_read(array_address: int, index: int) -> int:
    return _fetch_add(array_address, index, 0)


@inlined
def _share_start(thread: int, parts: int, threads: int) -> int:
    """Each thread has a share of adjacent parts. Rounding up gives the first part to the caller."""
    return -(-parts * thread // threads)


@inlined
def _claim_part(worker_state: np.ndarray) -> int:
    """A part that no thread has had. The caller must be owed one, or this never returns.

    A thread begins with its own share, since its cache holds what it worked on in the step before.
    """
    owner, parts, threads = worker_state[_THREAD], worker_state[PARTS], worker_state[_THREADS]
    while True:
        earlier_claims = _fetch_add(worker_state[_COUNTERS], _CLAIMED + owner, 1)
        part = _share_start(owner, parts, threads) + earlier_claims
        if part < _share_start(owner + 1, parts, threads):
            return part
        owner = (owner + 1) % threads


@inlined
def _wait_briefly(worker_state: np.ndarray) -> None:
    """The caller waits for the job's last part to end, and a worker for a newer job."""
    for _ in range(_MAX_YIELDS):
        if worker_state[_THREAD] == 0:
            if _atomic_read(worker_state[_COUNTERS], _ENDED) == worker_state[PARTS]:
                return
        elif _atomic_read(worker_state[_LATEST_JOB], 0) > worker_state[_JOBS_STARTED]:
            return
        _yield_core()


@lean_kernel
def take(worker_state: np.ndarray) -> bool:
    """Report the part in hand as ended, and put the next one in `worker_state`. False if none is left."""
    counters, latest_job = worker_state[_COUNTERS], worker_state[_LATEST_JOB]
    items, parts = worker_state[_ITEMS], worker_state[PARTS]
    if worker_state[PART] >= 0:
        _fetch_add(counters, _ENDED, 1)
    elif worker_state[_THREAD] == 0:
        # Only the caller writes `latest_job`: here and not in Python, so that the workers find the GIL free.
        _fetch_add(latest_job, 0, worker_state[_JOBS_STARTED] - _atomic_read(latest_job, 0))

    if _fetch_add(counters, _BEGUN, 1) >= parts:
        _wait_briefly(worker_state)
        return False
    part = _claim_part(worker_state)
    worker_state[PART] = part
    worker_state[FIRST] = items * part // parts
    worker_state[END] = items * (part + 1) // parts
    return True


class Job(NamedTuple):
    kernel: Callable[..., None]
    arguments: tuple
    common_state: list[int]
    """The fields of a `worker_state` before _JOBS_STARTED, which begin alike for all threads."""
    counters: np.ndarray


class Team:
    """The calling thread and `threads - 1` workers. Only one thread may call its methods."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._latest_job = np.zeros(1, np.int64)
        self._latest_job_address = self._latest_job.ctypes.data
        self._jobs_started = 0
        self._failure: Exception | None = None
        self._inboxes: list[SimpleQueue] = [SimpleQueue() for _ in range(threads - 1)]
        for inbox in self._inboxes:
            Thread(target=self._serve, args=[inbox], daemon=True, name="textent-kernels").start()

    def run(self, kernel: Callable[..., None], items: int, parts: int, *arguments: Any) -> None:
        """Have `kernel(worker_state, *arguments)` go through range(items), cut into `parts`."""
        self.join(self.start(kernel, items, parts, *arguments))

    def start(self, kernel: Callable[..., None], items: int, parts: int, *arguments: Any) -> Job:
        """As `run`, but only the workers begin, and this returns at once."""
        counters = np.zeros(_CLAIMED + self.threads, np.int64)
        common_state = [-1, parts, 0, 0, items, self.threads, counters.ctypes.data, self._latest_job_address]
        job = Job(kernel, arguments, common_state, counters)
        self._jobs_started += 1
        for thread, inbox in enumerate(self._inboxes[: parts - 1], 1):
            inbox.put((job, self._worker_state(job, thread)))
        return job

    def join(self, job: Job) -> None:
        """Help with what is left of the job, and wait for its end."""
        job.kernel(self._worker_state(job, 0), *job.arguments)
        # Asleep, this thread leaves its core to a worker that lost its own in the middle of a part.
        while job.counters[_ENDED] < job.common_state[PARTS]:
            if self._failure:
                raise self._failure
            time.sleep(_SLEEP_SECONDS)

    def run_tasks(self, work: Callable[[int], object], tasks: int) -> None:
        """Call a Python function for each task in range(tasks)."""

        def take_tasks(worker_state: np.ndarray) -> None:
            while take(worker_state):
                work(int(worker_state[PART]))

        self.run(take_tasks, tasks, tasks)

    def close(self) -> None:
        while self._inboxes:
            self._inboxes.pop().put(None)

    def _worker_state(self, job: Job, thread: int) -> np.ndarray:
        return np.array([*job.common_state, self._jobs_started, thread])

    def _serve(self, inbox: SimpleQueue) -> None:
        while message := inbox.get():
            job, worker_state = message
            try:
                # The newest job is entered even with no part left, to wait in `take` for the next.
                if inbox.empty() or job.counters[_BEGUN] < worker_state[PARTS]:
                    job.kernel(worker_state, *job.arguments)
            except Exception as error:
                self._failure = error
            del job, message  # or the last job's tables could never be freed
