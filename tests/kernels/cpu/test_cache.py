"""A cached kernel follows what it takes from other files, and nothing else makes it compile again."""

import os
import subprocess
import sys

import pytest

FILES = {
    "helper": "from textent_dist.kernels.cpu.lanes import inlined\n@inlined\ndef helper(x): return x + 1\n",
    "middle": "from numba import njit\nfrom .helper import helper\n@njit\ndef middle(x): return helper(x)\n",
    "base": "BASE = 10\n",
    "plain": "from .base import BASE\nFACTOR = 1 * BASE\ndef describe(): return 'old'\n",
    "pair": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    first: int\n    second: int\n",
    "options": "from numba import njit\nkernel = njit(cache=True, boundscheck=False)\n",
    "main": """
from .middle import middle
from .options import kernel
from .pair import Pair
from .plain import FACTOR, describe
@kernel
def compute(pair): return middle(pair.first) * FACTOR
print(compute(Pair(1, 5)), "compiled" if compute.stats.cache_misses else "cached")
""",
}
# Each run imports the files anew, as a new process would.
SCRIPT = """
import importlib, pathlib, sys, textent_dist
textent_dist.__path__.append(sys.argv[1])
for edit in ["", "", *sys.argv[2:]]:
    if edit:
        name, old, new = edit.split("|")
        file = pathlib.Path(sys.argv[1], "trial", f"{name}.py")
        file.write_text(file.read_text().replace(old, new))
    for module in [module for module in sys.modules if module.startswith("textent_dist.trial.")]:
        del sys.modules[module]
    importlib.import_module("textent_dist.trial.main")
"""
EDITS = {
    "plain|old|new": "20 cached",
    "helper|+ 1|+ 2": "30 compiled",
    "base|10|100": "300 compiled",
    "pair|first: int\n    second|second: int\n    first": "700 compiled",
    "options|False|True": "700 compiled",
}


@pytest.mark.parametrize("own_folder", [False, True])
def test_a_kernel_compiles_again_only_when_something_in_it_changes(tmp_path, own_folder):
    (tmp_path / "trial").mkdir()
    for name, text in FILES.items():
        (tmp_path / "trial" / f"{name}.py").write_text(text)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache") * own_folder}
    command = [sys.executable, "-B", "-c", SCRIPT, tmp_path, *EDITS]
    lines = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert lines == ["20 compiled", "20 cached", *EDITS.values()]
    assert any((tmp_path / ("cache" if own_folder else "trial")).rglob("*.nbi"))


def test_a_cached_kernel_loads_without_the_compiler():
    script = """
import sys
from textent_dist.arrays.strings import StringTable
from textent_dist.model.names import Names, index_names
from textent_dist.corpus.vocabulary import Vocabulary
names = Names(index_names(Vocabulary.from_lists([], [], ["Mars", "Saturn"])))
print(StringTable.of(["a", "b"]).find("b"), names.within("satrun", 1), "numba.np.linalg" in sys.modules)
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs[1] == "1 ([1], [1]) False\n"
