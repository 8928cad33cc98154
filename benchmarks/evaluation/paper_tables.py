"""Reproduce the paper's tables from the full data. Run again, it continues after the last stage that finished.

python -m benchmarks.evaluation.paper_tables --abstracts NIF_FOLDER --wikipedia DUMP.xml.bz2 --figment FOLDER \
    --newsgroups 20news-bydate.tar.gz --r8 FOLDER --out FOLDER [--wikipedia2vec FILE] [--figment-gm FILE]
"""

import argparse
import json
from pathlib import Path

from gensim.models import KeyedVectors

from textent_dist import UserError
from textent_dist.cli.main import run
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.shards import Dataset
from textent_dist.evaluation.classification.labelled import read_splits
from textent_dist.evaluation.suite import REPORT, run_suite
from textent_dist.evaluation.task_files import read_types
from textent_dist.io.atomic import atomic_path
from textent_dist.io.outputs import scratch_folder
from textent_dist.linking import build_linker
from textent_dist.pipeline import run as pipeline
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.training.config import load_config
from textent_dist.training.init.skipgram import train_skipgram

PAPER_COUNTS = {
    "FIGMENT train": 93_350,
    "FIGMENT dev": 37_036,
    "FIGMENT test": 55_715,
    "20NG train": 11_314,
    "20NG test": 7_532,
    "R8 train": 5_485,
    "R8 test": 2_189,
    "target entities": 702_388,
    "words": 242_771,
    "contextual entities": 327_263,
}
# Another tokenizer and another handling of redirects move the corpus's counts a little.
TOLERANCE = 0.05
VARIANTS = ("full", "word", "entity")
SENTENCES = [
    "At one time there was speculation that the first spacewalk (Alexei Leonov?) was a staged fake.",
    "I prefer a manual to an automatic as it should be.",
    "I change login passwords every couple of months.",
    "Which version of the Bible do you consider to be the most accurate translation?",
    "The blood tests have shown that I have a little too much Hemoglobin",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)

    def path(name: str, help: str, required: bool = True) -> None:
        parser.add_argument(name, type=lambda text: Path(text).resolve(), required=required, help=help)

    path("--abstracts", "DBpedia's NIF abstracts of April 2016: a file or a folder")
    path("--wikipedia", "the English Wikipedia dump of July 2016, for skip-gram and the linker")
    path("--figment", "a folder with train.tsv, dev.tsv and test.tsv, compressed or not")
    path("--newsgroups", "20 Newsgroups by date: its archive or folder")
    path("--r8", "a folder with R8's train and test files")
    path("--wikipedia2vec", "Wikipedia2Vec's vectors for the same dump, in word2vec's format", required=False)
    path("--figment-gm", "Figment-GM's published vectors", required=False)
    path("--out", "a folder for the shards, the models and the report")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each task")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="change the recipe")
    parser.add_argument("--any-counts", action="store_true", help="go on although the data differs from the paper's")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--ray", metavar="ADDRESS|local")
    return parser.parse_args()


def check_counts(counts: dict[str, int], any_counts: bool) -> None:
    for name, count in counts.items():
        log.info(f"{name}: {count:,} here, {PAPER_COUNTS[name]:,} in the paper")
    differing = [name for name, count in counts.items() if abs(count / PAPER_COUNTS[name] - 1) > TOLERANCE]
    if differing and not any_counts:
        raise UserError(
            f"the counts of {', '.join(differing)} differ from the paper's by over {TOLERANCE:.0%}; "
            "check the inputs, or go on with --any-counts"
        )


def figment_file(folder: Path, split: str) -> Path:
    if not (found := sorted(folder.glob(f"{split}.tsv*"))):
        raise UserError(f"{folder} has no {split}.tsv; FIGMENT's three files are in github.com/studio-ousia/textent")
    return found[0]


def save_skipgram(data: Dataset, settings: list[str], out: Path) -> None:
    config = load_config("paper", settings)
    with scratch_folder(out) as scratch:
        names, vectors = train_skipgram(data, config.init, config.model.dim, config.train.seed, scratch)
    keyed = KeyedVectors(config.model.dim)
    keyed.add_vectors(names, vectors)
    with atomic_path(out) as partial:
        keyed.save_word2vec_format(str(partial), binary=True)


def suite_text(arguments: argparse.Namespace, figment: dict[str, Path]) -> str:
    models = {f"TextEnt-{variant}": variant for variant in VARIANTS} | {
        "Skip-Gram-Wiki": "skipgram.bin",
        "Wikipedia2Vec": arguments.wikipedia2vec,
        "Figment-GM": arguments.figment_gm,
        "BoW-SVM": "bow-svm",
        "BoE": "boe",
    }
    tables = {
        "": {"title": "The TextEnt paper's tables", "seeds": arguments.seeds, "linker": "linker", "nearest": SENTENCES},
        "[models]": {name: source for name, source in models.items() if source},
        "[typing.FIGMENT]": {**figment, "rescale": False},
        "[classification.20NG]": {"data": arguments.newsgroups, "recipe": "paper"},
        "[classification.R8]": {"data": arguments.r8, "recipe": "paper"},
    }
    # These values are written alike in JSON and in TOML.
    return "\n".join(
        f"{heading}\n" + "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in table.items())
        for heading, table in tables.items()
    )


def main() -> None:
    arguments = parse_arguments()
    out, workers = arguments.out, Workers(arguments.workers, arguments.ray)
    figment = {split: figment_file(arguments.figment, split) for split in ("train", "dev", "test")}
    types = {split: read_types(path) for split, path in figment.items()}
    counts = {f"FIGMENT {split}": len(entities) for split, entities in types.items()}
    for name, path in (("20NG", arguments.newsgroups), ("R8", arguments.r8)):
        counts[f"{name} train"], counts[f"{name} test"] = map(len, read_splits(path))
    check_counts(counts, arguments.any_counts)

    with atomic_path(out / "whitelist.txt") as partial:
        partial.write_text("".join(f"{title}\n" for split in types.values() for title in split), encoding="utf-8")
    settings = [f"corpus.whitelist={out / 'whitelist.txt'}", *arguments.set]
    if not (out / "data").exists():
        prepare([str(arguments.abstracts)], out / "data", load_config("paper", settings).corpus, workers=workers)
    data = Dataset(out / "data")
    tables = data.vocabulary.targets, data.vocabulary.words, data.vocabulary.contexts
    names = "target entities", "words", "contextual entities"
    check_counts(dict(zip(names, map(len, tables), strict=True)), arguments.any_counts)

    # One skip-gram run, the slowest stage, initialises all three variants and is a baseline too.
    if not (out / "skipgram.bin").exists():
        save_skipgram(data, [*settings, f"init.corpus={arguments.wikipedia}"], out / "skipgram.bin")
    for variant in VARIANTS:
        if not (out / variant).exists():
            init = ["init.method=file", f"init.file={out / 'skipgram.bin'}", f"model.variant={variant}"]
            pipeline.train(out / "data", out / variant, "paper", [*settings, *init])
    if not (out / "linker").exists():
        build_linker([arguments.wikipedia], out / "linker", workers=workers)
    with atomic_path(out / "suite.toml") as partial:
        partial.write_text(suite_text(arguments, figment), encoding="utf-8")
    run_suite(out / "suite.toml", out / "report", workers)
    log.info("Report: %s", out / "report" / REPORT)


if __name__ == "__main__":
    run(main)
