"""Time and memory of the spectral initialisation on the synthetic corpus of the paper's size.

python -m benchmarks.training.spectral_init CACHE
"""

import json
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from textent_dist.pipeline.workload import Workload
from textent_dist.training.config import load_config
from textent_dist.training.init import make_init

if __name__ == "__main__":
    cache, config = Path(sys.argv[1]), load_config()
    data = Workload().dataset(cache)
    with TemporaryDirectory(dir=cache) as scratch:
        began, used = time.perf_counter(), time.process_time()
        make_init(data, config.model, config.init, 0, Path(scratch))
        figures = {"seconds": time.perf_counter() - began, "cpu_seconds": time.process_time() - used}
    print(json.dumps(figures | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))
