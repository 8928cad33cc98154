import io
import pickle

import fsspec
import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.corpus.samples import whole
from textent_dist import UserError
from textent_dist.corpus import shards
from textent_dist.corpus.block import join_blocks
from textent_dist.corpus.shards import Dataset, is_dataset, write_dataset
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io import storage
from textent_dist.pipeline.workload import Workload
from textent_dist.training.config import load_config

WORKLOAD = Workload(50, 20, 3000)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 800_000)
    vocabulary = Vocabulary.from_lists(*(map(str, range(size)) for size in (50, 20, 3000)))
    write_dataset(tmp_path / "data", WORKLOAD.blocks(700), vocabulary, load_config().corpus)
    return tmp_path / "data"


def assert_same(block, other):
    assert all(
        field.dtype == np.int32 and np.array_equal(field, twin) for field, twin in zip(block, other, strict=True)
    )


def test_blocks_come_back_at_the_standard_size(folder):
    data = pickle.loads(pickle.dumps(Dataset(folder)))
    assert is_dataset(folder) and not is_dataset(folder.parent)
    assert_same(whole(data), join_blocks(list(WORKLOAD.blocks(700))))
    assert data.documents == 3000 and len({block.shard for block in data.blocks}) > 1
    assert all(130_000 <= block.words < 132_000 for block in data.blocks[:-1])


@pytest.mark.slow
def test_webdataset_streams_the_shards(folder):
    import webdataset

    samples = webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=False)
    arrays = [np.load(io.BytesIO(sample["npy"])) for sample in samples]
    assert np.concatenate([array[9 : 9 + array[0]] for array in arrays]).tolist() == list(range(3000))


@pytest.mark.parametrize("name", ["shard-00001.tar", "vocabulary.safetensors", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_file_is_named(folder, name, damage):
    content = bytearray((folder / name).read_bytes())
    content[content.rindex(b'"crc32": ') + 10 if name == "manifest.json" else 9000] ^= 1
    (folder / name).write_bytes(content[:700] if damage == "cut" else content)
    if damage == "remove":
        (folder / name).unlink()
    with pytest.raises(UserError, match=name):
        assert whole(Dataset(folder)) and Dataset(folder).vocabulary


class Unreliable(LocalFileSystem):
    """Every read fails once, and is then cut short once."""

    calls = 0

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("unreliable://")

    def cat_file(self, path, *, start=None, end=None):
        Unreliable.calls += 1
        if Unreliable.calls % 3 == 1:
            raise ConnectionResetError
        data = super().cat_file(path, start, end)
        return data[:-1] if Unreliable.calls % 3 == 2 and end else data


def test_a_url_streams_through_lost_connections(folder, tmp_path, monkeypatch):
    fsspec.register_implementation("unreliable", Unreliable, clobber=True)
    monkeypatch.setattr(storage, "RETRY_SECONDS", (0,) * 5)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    data = Dataset(f"unreliable://{folder}")
    assert_same(whole(data), whole(Dataset(folder)))
    assert data.vocabulary.find_target("7") == 7
    monkeypatch.setattr(storage, "RETRY_SECONDS", ())
    with pytest.raises(UserError, match=r"cannot read unreliable://.*shard-00000\.tar"):
        data.read_block(0)
