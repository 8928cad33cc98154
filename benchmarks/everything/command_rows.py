"""A row is a command line, as typed in the folder of one size."""

import os
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import Measured, measure
from benchmarks.everything.inputs import World, spelling, title
from benchmarks.everything.results import SIZES, Timing
from benchmarks.training.launching import ROOT, TRAIN, free_port

QUERY = " ".join(map(spelling, (501, 502, 652, 653)))
FIRST_RUN = "first run: "
"""With Numba's cache empty."""

COMMANDS = [
    "textent --help",
    "textent prepare pages.jsonl --out data",
    "textent prepare renamed.jsonl --title-column name --text-column body --out data-renamed",
    "textent prepare array.json --out data-array",
    "textent prepare beir --out data-beir",
    "textent prepare repeats.jsonl --out data-repeats",
    "textent prepare pages.csv --out data-csv",
    "textent prepare pages.xml.bz2 --out data-dump",
    "textent prepare site --out data-site",
    "textent prepare notes --add-links titles --out data-notes",
    "textent prepare site notes drafts.jsonl --out data-mixed",
    "textent prepare drafts.jsonl --drafts --out data-drafts",
    "textent inspect data",
    "textent train pages.jsonl --out model",
    "textent search model {query}",
    "textent search model {query} --vectors-only",
    "textent search model {query} --folder part1 --offset 10 --json",
    "textent search model {query} --no-excerpts",
    "textent search model --passages 1",
    "textent search model {query} --second-encoder encoder",
    "textent encode model texts.txt --out vectors.npy",
    "textent export model --rows entities --out vectors.txt",
    "textent index model",
    "textent index model pages.jsonl",
    "textent index model --rebuild-text",
    "textent index model --public-text",
    "textent index model --private-text",
    "textent update model edits.jsonl --out updated",
    "textent linker build pages.jsonl --out linker",
    "textent linker candidates linker {mention}",
    "textent linker aliases linker --out aliases.tsv",
    "textent link linker texts.txt --lines --out linked.jsonl",
    "textent linker build pages.jsonl --holdout 20 --out held-out-linker",
    "textent eval linking held-out-linker pages.jsonl",
    "textent eval typing model --train train.tsv --dev dev.tsv --test test.tsv",
    "textent eval retrieval model --queries queries.tsv",
    "textent eval retrieval model --queries queries.tsv --against bm25 --corpus pages.jsonl",
    "textent eval retrieval search:model --queries queries.tsv",
    "textent eval retrieval bm25 --queries beir --run bm25.run --overwrite",
    "textent eval classify model --data labelled.csv --out classifier",
    "textent eval suite suite.toml --out report",
    "textent classify classifier texts.txt --out classes.csv",
    "textent complete-types model --types train.tsv --out types.csv",
    "textent instantiations detect news.jsonl --out pairs.jsonl",
    "textent instantiations train news.jsonl --out detector",
    "textent instantiations eval news.jsonl --folds 2 --rounds 20",
    "textent instantiations index pages.jsonl --out knowledge",
    "textent instantiations agreement mine.jsonl yours.jsonl",
    "textent bench train --shape default --scale {share} --examples {pages}",
    "textent bench kernels --recipe paper --scale {share} --seconds 0 --steps 2",
    "textent link linker texts.txt --lines --ray local --out on-ray.jsonl",
    "deepspeed --num_gpus 2 --master_port {port} {launcher} data --set train.epochs=1 --out on-ranks",
    "python -c \"import textent_dist as t; t.train('edits.jsonl', 'continued', previous='model')\"",
    "python -c \"from textent_dist.update import update; update('model', 'later.jsonl', 'later', full=True)\"",
    "python -c \"from textent_dist.linking import build_linker; build_linker(['pages.csv'], 'linker-csv')\"",
    FIRST_RUN + "textent train pages.jsonl --out first-model",
    FIRST_RUN + "textent search model {query}",
    FIRST_RUN + "textent link linker texts.txt --lines --out first.jsonl",
]
_PYTHON_OUTPUTS = ("continued", "later", "linker-csv")
_MAKERS = {row.rpartition("--out ")[2]: row for row in COMMANDS if "--out " in row}
_READ_BY = {"suite.toml": ("model", "train.tsv", "dev.tsv", "test.tsv", "queries.tsv")}


def sizes_of(row: str) -> tuple[str, ...]:
    """Compiling does not depend on the input. Rows that take long to start run code that other rows cover."""
    if row.startswith(FIRST_RUN):
        return SIZES[:1]
    return SIZES[::2] if any(slow in row for slow in ("--ray", "deepspeed", "textent bench")) else SIZES


def provide(name: str, world: World, folder: Path) -> None:
    """Write an input, or run the row that makes it."""
    for other in _READ_BY.get(name, ()):
        provide(other, world, folder)
    world.make(folder / name)
    if name in _MAKERS and not (folder / name).exists():
        time_command(_MAKERS[name], world, folder)


def time_command(row: str, world: World, folder: Path) -> Timing:
    names = {"query": QUERY, "mention": title(0).partition(" ")[0], "launcher": shlex.quote(str(TRAIN))}
    line = row.removeprefix(FIRST_RUN).format(**names, port=free_port(), pages=world.size, share=world.size / 1e6)
    words = shlex.split(line)
    named = line.split("'")[1::2] if words[0] == "python" else words
    outputs = [name for name in named if _MAKERS.get(name) == row or name in _PYTHON_OUTPUTS]
    outputs += [words[-1]] if "--out" in words else []
    for name in named:
        if name not in outputs:
            provide(name, world, folder)
    if words[0] == "deepspeed" or "--ray" in words:
        words = ["python", "-m", "tests.isolation", *words]

    def run(**variables: str) -> Measured:
        for path in (folder / name for name in outputs):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return measure(*words, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT), **variables})

    if row.startswith(FIRST_RUN):
        with TemporaryDirectory() as empty:
            result = run(NUMBA_CACHE_DIR=empty)
    elif "[cache] data saved" in (result := run(NUMBA_DEBUG_CACHE="1")).output:
        result = run()
    return Timing(result.seconds, result.peak_gb())
