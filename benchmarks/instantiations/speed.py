"""Time detection: the parse beside the features and scoring, then the whole command; without and with the encoder.

python -m benchmarks.instantiations.speed TNE/dev-v1.1.jsonl.xz
"""

import sys
import tempfile
import time
from itertools import islice, product
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.commands import measure
from textent_dist.instantiations import Detector, Resources
from textent_dist.instantiations.candidates import ensure_parsed
from textent_dist.instantiations.encoder.pretrained import EXAMPLE
from textent_dist.instantiations.parse import load_spacy
from textent_dist.instantiations.readers import read_texts


def main(path: str) -> None:
    texts, detector = list(islice(read_texts([path]), 200)), Detector.load()
    load_spacy()
    with threadpool_limits(1):
        began = time.perf_counter()
        ensure_parsed(texts)
        parsed = time.perf_counter()
        list(detector.detect_all(texts))
        parsing, rest = parsed - began, time.perf_counter() - parsed
    # Only now, since it would warm the caches of the timing above.
    with_encoder = Detector.load(resources=Resources(encoder=EXAMPLE))
    with_encoder.detect("Two dogs barked. A cat ran.")  # loads torch and the transformer
    with threadpool_limits(1):
        began = time.perf_counter()
        list(with_encoder.detect_all(texts))
        encoding = time.perf_counter() - began
    words = sum(len(text.parse.words) for text in texts if text.parse)
    print(f"{len(texts)} texts, {words:,} tokens, one core: parse {parsing:.2f} s, features and scoring {rest:.2f} s")
    print(f"features and scoring take {rest / parsing:.2f} of the parse's time (at most 1)")
    print(f"with --encoder {EXAMPLE} they take {encoding:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "one.txt").write_text(texts[0].text, encoding="utf-8")
        sources = {"one text": Path(folder) / "one.txt", "the whole file": path}
        for (name, source), more in product(sources.items(), ([], ["--encoder", EXAMPLE])):
            out = Path(folder) / "pairs.jsonl"
            run = measure("textent", "instantiations", "detect", source, "--out", out, "--overwrite", *more)
            print(f"detect {' '.join([name, *more])}: {run.seconds:.1f} s, {run.peak_gb():.1f} GB")
    if rest > parsing:
        sys.exit("missed: features and scoring are slower than the parse")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
