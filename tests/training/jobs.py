"""Many runs in one start of the ranks, which takes seconds: python -m tests.training.jobs PLAN.json

The plan maps names to the arguments of a `Job`. What each run logged, raised and sent goes to PLAN.RANK.json.
"""

import io
import json
import logging
import sys
import time
from pathlib import Path

from tests.training.runs import checkpoints, flip_a_bit
from textent_dist import UserError
from textent_dist.pipeline import survey
from textent_dist.pipeline.job import Job
from textent_dist.pipeline.run import run_job
from textent_dist.runtime.progress import log
from textent_dist.training import order
from textent_dist.training.config import load_config
from textent_dist.training.distributed.launcher import join_ranks
from textent_dist.training.distributed.placement import find_placement

TIMEOUT = 15


def main(plan):
    log.setLevel(logging.INFO)
    ranks = join_ranks(find_placement(), None, load_config(overrides={"run.timeout": TIMEOUT, "run.backend": "numba"}))
    from deepspeed import comm

    comm.configure(enabled=True, prof_all=True)
    results, prepare = {}, survey.prepare_or_reuse

    def run(inputs, out, work=None, damage=None, delay=0, window_words=order.WINDOW_WORDS, **arguments):
        out, work = Path(out), work and Path(work)
        ranks.run_on_rank0(lambda: damage and flip_a_bit(checkpoints(out, work)[-1] / damage))
        order.WINDOW_WORDS = window_words
        ranks.shared_memory = arguments["overrides"].get("run.shared_memory", True)
        survey.prepare_or_reuse = lambda *given: time.sleep(delay) or prepare(*given)
        run_job(Job([inputs], out, work=work, **arguments), lambda _: ranks)

    for name, arguments in json.loads(plan.read_text()).items():
        log.addHandler(handler := logging.StreamHandler(io.StringIO()))
        comm.comms_logger.reset_data()
        error = None
        try:
            run(**arguments)
        except UserError as refusal:
            error = str(refusal)
        log.removeHandler(handler)
        sent = {kind: sorted(sizes) for kind, sizes in comm.comms_logger.get_raw_data().items()}
        results[name] = {"log": handler.stream.getvalue(), "error": error, "sent": sent}
    plan.with_suffix(f".{ranks.rank}.json").write_text(json.dumps(results))
    ranks.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
