import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from textent_dist.kernels.cpu.panels import DEPTH
from textent_dist.kernels.cpu.products import multiply


def test_products_take_slices_and_transposes_of_any_shape_and_write_nowhere_else():
    random = np.random.default_rng(0)

    def view(rows, columns, transposed):
        """NaNs all around spoil any result that reads past an edge."""
        if transposed:
            return view(columns, rows, False).T
        margin = random.integers(2)
        inner = np.full((rows + 2, columns + 2 * margin), np.nan, np.float32)[1:-1, margin : margin + columns]
        inner[:] = random.normal(size=inner.shape)
        return inner

    for _ in range(400):
        m, n = random.choice([0, 1, 2, 6, 7, 16, 17, 47, 64, 65, 150], 2)
        k = random.choice([0, 1, 2, 15, 16, 17, DEPTH, DEPTH + 1, 2 * DEPTH + 5])
        left, right, out = view(m, k, random.integers(2)), view(k, n, random.integers(2)), view(m, n, False)
        multiply(left, right, out)
        np.testing.assert_allclose(out, left.astype(float) @ right, atol=3e-4)
        assert np.isfinite(out.base).sum() == out.size


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_products_are_right_with_the_narrow_tiles_of_older_processors(tmp_path):
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    check = (
        "from textent_dist.kernels.cpu.panels import WIDTH; assert WIDTH == 8;"
        "from tests.kernels.cpu import test_products;"
        "test_products.test_products_take_slices_and_transposes_of_any_shape_and_write_nowhere_else()"
    )
    subprocess.run([sys.executable, "-c", check], env=os.environ | older, check=True)
