"""Decompressing bzip2 block by block."""

import bz2

import pytest

from tests.corpus.samples import random_text
from textent_dist import UserError
from textent_dist.io.bzip2 import Bzip2
from textent_dist.io.files import open_binary


def test_a_chance_marker_inside_a_block_loses_nothing(tmp_path):
    content = random_text(0, 100_000).encode()
    (tmp_path / "a.bz2").write_bytes(bz2.compress(content, 1))
    file = Bzip2(tmp_path / "a.bz2")
    markers = sorted({*file._markers(0, file.size), 8 * file.size // 2})
    file._markers = lambda first, end: (marker for marker in markers if first <= marker // 8 < end)
    assert b"".join(piece for piece, _ in file.decode_all()) == content


def test_every_damaged_part_of_a_file_is_noticed(tmp_path):
    streams = [bz2.compress(random_text(number, 200).encode()) for number in range(3)]
    second = len(streams[0])
    for at in (20, second - 8, second + 5, second + 11, second + 200):
        content = bytearray(b"".join(streams))
        content[at] ^= 0x10
        (tmp_path / "a.bz2").write_bytes(content)
        with pytest.raises(UserError, match="is corrupt near byte"), open_binary(tmp_path / "a.bz2") as stream:
            stream.read()
