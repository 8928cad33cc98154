"""The Numba back end. Kernels release the GIL. Those named `*_parts` run on several threads, as `team.py` explains."""

from textent_dist.kernels.cpu.cache import track_dependencies

track_dependencies()
