"""A stored folder that was cut short or damaged on its way is refused by name, and never reaches compiled code."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.fuzzing import results
from textent_dist import Linker, TextEnt, UserError
from textent_dist.corpus.inspection import inspect_dataset
from textent_dist.corpus.readers import source_documents
from textent_dist.corpus.shards import Dataset
from textent_dist.evaluation.classifier import Classifier
from textent_dist.io.tensors import open_tensors, write_tensors
from textent_dist.linking.index import Index

RELEASE = Path(__file__).with_name("0.1.0")
USES = {
    "data": lambda folder: [inspect_dataset(Dataset(folder))["document"], list(source_documents(Dataset(folder)))],
    "model": lambda folder: TextEnt.load(folder).search("rings of ice"),
    "linker": lambda folder: Linker.load(folder).annotate("Mercury and Terra orbit the Sun.", 0),
    "classifier": lambda folder: Classifier.load(folder).predict(["a soft metal"])[1].tolist(),
}


def written_again(kind, folder):
    if kind == "linker":
        folder.mkdir()
        Index.load(RELEASE / kind).save(folder)
    elif kind == "classifier":
        Classifier.load(RELEASE / kind).save(folder)
    else:
        shutil.copytree(RELEASE / kind, folder)
    return folder


def damaged(content, draw):
    at = draw.randrange(len(content))
    yield from (b"", content[:at], content[:at].ljust(len(content), b"\0"), content.replace(b"\n", b"\r\n"))
    yield content[:at] + bytes([content[at] ^ 0x80]) + content[at + 1 :]


@pytest.mark.parametrize("kind", USES)
def test_damage_is_named_or_changes_nothing(tmp_path, kind):
    folder, draw, refused = written_again(kind, tmp_path / kind), random.Random(0), 0
    expected = USES[kind](folder)
    for file in sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size):
        content = file.read_bytes()
        versions = list(damaged(content, draw))
        if file.suffix == ".json":
            header = json.loads(content)
            versions += [json.dumps({k: v for k, v in header.items() if k != key}).encode() for key in header]
        for version in versions:
            file.write_bytes(version)
            try:
                assert USES[kind](folder) == expected, file
            except UserError as error:
                assert str(folder) in str(error)
                refused += 1
        file.write_bytes(content)
    assert refused >= 5


def test_no_change_to_a_tensor_header_moves_an_array(tmp_path):
    arrays = {"a": np.arange(6, dtype=np.int64).reshape(2, 3), "none": np.zeros(0, np.int32), "b": np.ones(5, np.uint8)}
    write_tensors(path := tmp_path / "a.safetensors", arrays)
    content = path.read_bytes()
    digits = [at for at, byte in enumerate(content) if chr(byte) in "0123456789" and content[at - 1] in b"[ 0123456789"]
    changed = [content[:at] + new + content[at + 1 :] for at in digits for new in (b"0", b"1", b"9", b"-", b".")]
    opened = list(results(lambda path: {k: v.tolist() for k, v in open_tensors(path).items()}, path, changed))
    assert opened and all(found == {name: array.tolist() for name, array in arrays.items()} for found in opened)
