from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from textent_dist.io.atomic import atomic_path
from textent_dist.io.contents import release_pages
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import Pieces, open_tensors, write_tensors
from textent_dist.runtime.errors import UserError

TENSORS = {
    "bytes": np.arange(3, dtype=np.uint8),
    "table": np.arange(12, dtype=np.float32).reshape(4, 3),
    "empty": np.zeros((0, 5), np.int32),
    "counts": np.array([1, 2**40]),
}


def test_tensors_pass_both_ways_through_the_safetensors_package(tmp_path):
    write_tensors(tmp_path / "ours", TENSORS | {"table": Pieces((4, 3), np.split(TENSORS["table"], [1]))})
    save_file(TENSORS, tmp_path / "theirs")
    for loaded in (load_file(tmp_path / "ours"), open_tensors(tmp_path / "theirs"), open_tensors(tmp_path / "ours")):
        release_pages()
        assert loaded.keys() == TENSORS.keys()
        for name, array in TENSORS.items():
            np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize("length", [0, 5, 40, -1])
def test_a_cut_tensor_file_is_named(tmp_path, length):
    file = tmp_path / "cut.safetensors"
    write_tensors(file, TENSORS)
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(UserError, match=r"cut\.safetensors"):
        open_tensors(file)


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    def write(name, fail=False):
        with atomic_path(tmp_path / "out") as folder:
            folder.mkdir()
            (folder / name).touch()
            if fail:
                raise KeyboardInterrupt

    write("first")
    with pytest.raises(KeyboardInterrupt):
        write("second", fail=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "first"]
    write("third")
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "third"]


def test_the_old_folder_comes_back_if_the_new_one_cannot_take_its_place(tmp_path, monkeypatch):
    def interrupted(source, target):
        if source.name.startswith(".partial"):
            raise KeyboardInterrupt
        return source.rename(target)

    (tmp_path / "out" / "old").mkdir(parents=True)
    monkeypatch.setattr("textent_dist.io.atomic._exchange", lambda *_: False)
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "out") as folder:
        folder.mkdir()
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "old"]


@pytest.mark.parametrize(("folder", "message"), [(".", "current directory"), ("/proc", "mount point")])
def test_a_destination_that_cannot_be_replaced_is_refused_at_once(tmp_path, monkeypatch, folder, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        StoredFormat("model", 1, "about.json").check_destination(Path(folder), True)


def test_a_destination_that_holds_an_input_is_refused(tmp_path):
    (tmp_path / "corpus.jsonl").touch()
    stored = StoredFormat("model", 1, "about.json")
    stored.check_destination(tmp_path, True, [None, "wikipedia:simple", tmp_path.parent])
    with pytest.raises(UserError, match=r"holds the input .*corpus\.jsonl"):
        stored.check_destination(tmp_path, True, [tmp_path / "corpus.jsonl"])


def test_a_newer_or_foreign_format_is_refused(tmp_path):
    StoredFormat("model", 2, "about.json").write(tmp_path, {})
    with pytest.raises(UserError, match=r"version 2.*upgrade"):
        StoredFormat("model", 1, "about.json").read(tmp_path)
    with pytest.raises(UserError, match="does not describe a textent linker"):
        StoredFormat("linker", 2, "about.json").read(tmp_path)
    assert StoredFormat("model", 3, "about.json").read(tmp_path)["version"] == 2


def test_a_private_copy_outlives_its_file(tmp_path):
    write_tensors(tmp_path / "a", TENSORS)
    loaded = open_tensors(tmp_path / "a", in_memory=True)
    (tmp_path / "a").write_bytes(b"")
    release_pages()
    for name, array in TENSORS.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
        assert not loaded[name].flags.writeable
    assert loaded["counts"].ctypes.data % 64 == 0


def test_a_file_that_changes_after_its_check_is_refused(tmp_path):
    stored = StoredFormat("linker", 1, "about.json", ("a",))
    write_tensors(tmp_path / "a", TENSORS)
    stored.write(tmp_path, {})
    with pytest.raises(UserError, match="changed while it was being read"), stored.opening(tmp_path):
        write_tensors(tmp_path / "a", {"other": np.ones(3)})
