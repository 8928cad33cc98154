"""The whole job at the paper's size: `textent train` on 702,388 synthetic documents in JSON Lines, stage by stage.

python -m benchmarks.training.whole_job FOLDER [--share 0.1] [further arguments of textent train]
"""

import argparse
import json
import sys
from itertools import pairwise
from pathlib import Path

import orjson

from benchmarks.commands import measure
from textent_dist.io.atomic import atomic_path
from textent_dist.pipeline.workload import Workload

MEMORY_LIMIT_GB = 8
# A stage ends at the last message that holds its text.
STAGES = {
    "read": "reading:",
    "shards": "documents: kept",
    "init": "initialisation: 100%",
    "train": "Training:",
    "save": "Saved",
}
_SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvwz" for vowel in "aeiou"]


def spelling(number: int) -> str:
    """Rarer words are longer, as in a language."""
    rest, last = divmod(number, len(_SYLLABLES))
    return (spelling(rest - 1) if rest else "") + _SYLLABLES[last]


def write_corpus(folder: Path, share: float) -> Path:
    workload = Workload().scaled(share)
    path = folder / f"synthetic-{workload.targets}.jsonl"
    if path.exists():
        return path
    words = [spelling(number) + "s" * (number % 2) for number in range(workload.words)]
    titles = [f"{spelling(number + 6480).title()} {words[number % 997]}" for number in range(workload.targets)]
    with atomic_path(path) as partial, partial.open("wb") as out:
        for block in workload.blocks():
            text, targets, positions = block.words.tolist(), block.link_targets.tolist(), block.link_positions.tolist()
            spans = pairwise(block.word_offsets.tolist()), pairwise(block.link_offsets.tolist())
            for target, (first, end), links in zip(block.targets.tolist(), *spans, strict=True):
                own, records, offset, done = [words[word] for word in text[first:end]], [], 0, 0
                for link in range(*links):
                    offset += sum(map(len, own[done : positions[link]])) + positions[link] - done
                    done = positions[link]
                    records.append({"start": offset, "end": offset + len(own[done]), "target": titles[targets[link]]})
                out.write(orjson.dumps({"title": titles[target], "text": " ".join(own), "links": records}) + b"\n")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpus, which is kept, and the model")
    parser.add_argument("--share", type=float, default=1.0, help="of the paper's size")
    arguments, rest = parser.parse_known_args()
    corpus, model = write_corpus(arguments.folder, arguments.share), arguments.folder / "model"
    run = measure("textent", "train", corpus, "--out", model, "--overwrite", "--restart", *rest)
    print(*(f"{second:7.1f} s  {line}" for second, line in run.messages), sep="\n", file=sys.stderr)
    stages, start = {}, 0.0
    for stage, message in STAGES.items():
        end = max((second for second, line in run.messages if message in line), default=start)
        stages[stage] = {"seconds": round(end - start, 1), "peak_gb": round(run.peak_gb(start, end), 2)}
        start = end
    print(
        json.dumps({"seconds": round(run.seconds, 1), "peak_gb": round(run.peak_gb(), 2), "stages": stages}, indent=1)
    )
    if run.peak_gb() >= MEMORY_LIMIT_GB:
        sys.exit(f"the job took more than {MEMORY_LIMIT_GB} GB")


if __name__ == "__main__":
    main()
