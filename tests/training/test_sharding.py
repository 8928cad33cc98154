from itertools import product

import numpy as np
import pytest

from textent_dist.io.tensors import write_tensors
from textent_dist.training import sharding


@pytest.mark.parametrize("rows", [7, 100])
def test_any_number_of_files_gives_any_rank_its_rows_in_bounded_chunks(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(sharding, "CHUNK_BYTES", 12 * 9)
    table = np.random.default_rng(0).random((rows, 3), np.float32)
    for count, world in product([1, 2, 3, 4, 6], repeat=2):
        files = sharding.shard_paths(tmp_path, count)
        for number, file in enumerate(files):
            write_tensors(file, {"targets": table[number::count]})
        for rank in range(world):
            chunks = list(sharding._read_rows(files, "targets", rank, world).chunks)
            assert np.array_equal(np.concatenate(chunks), table[rank::world]) and max(map(len, chunks)) <= 9
