import os
import subprocess
import sys

import pytest

from textent_dist.io.limits import MAX_RECORD

ENTRY = b"00000000 05 n 01 dog 0 000 | a pet\n"


@pytest.mark.parametrize(
    ("size", "message"), [(len(ENTRY), ""), (20, "data.noun is damaged at byte 0"), (MAX_RECORD + 1, "the limit")]
)
def test_a_file_that_is_cut_short_or_huge_is_named(tmp_path, size, message):
    (tmp_path / "index.noun").write_text("dog n 1 0 1 0 00000000\n")
    (tmp_path / "data.noun").write_bytes(ENTRY)
    os.truncate(tmp_path / "data.noun", size)
    # In a process of its own, since WordNet is read once.
    code = "from textent_dist.instantiations.wordnet import ANIMAL, noun; assert noun('dog').category == ANIMAL"
    environment = os.environ | {"WNSEARCHDIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert message in result.stderr and bool(result.returncode) == bool(message)
