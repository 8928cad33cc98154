"""Train Wikipedia2Vec, at its defaults with d=300, on a JSON Lines corpus.

python -m benchmarks.evaluation.wikipedia2vec_peer CORPUS.jsonl VECTORS.txt
"""

import bz2
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape

HEADER = '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/" xml:lang="en">\n'
MARKUP = re.compile(r"[\[\]{}<>|]")


def wikitext(document: dict) -> str:
    text, pieces, done = MARKUP.sub(" ", document["text"]), [], 0
    for link in sorted(document["links"], key=lambda link: link["start"]):
        pieces += [text[done : link["start"]], f"[[{link['target']}|{text[link['start'] : link['end']]}]]"]
        done = link["end"]
    return "".join([*pieces, text[done:]])


def write_dump(corpus: Path, dump: Path) -> None:
    with corpus.open(encoding="utf-8") as lines, bz2.open(dump, "wt", encoding="utf-8") as out:
        out.write(HEADER)
        for document in map(json.loads, lines):
            title, text = escape(document["title"]), escape(wikitext(document))
            out.write(f"<page><title>{title}</title><ns>0</ns><revision><text>{text}</text></revision></page>\n")
        out.write("</mediawiki>\n")


def wikipedia2vec(*arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name("wikipedia2vec"), *map(str, arguments)], check=True)


def train(corpus: Path, vectors: Path) -> float:
    """Write word2vec-format vectors and return the seconds of `wikipedia2vec train` alone."""
    with tempfile.TemporaryDirectory() as scratch:
        dump, model = Path(scratch, "dump.xml.bz2"), Path(scratch, "model.pkl")
        write_dump(corpus, dump)
        began = time.perf_counter()
        wikipedia2vec("train", dump, model, "--dim-size", 300)
        seconds = time.perf_counter() - began
        wikipedia2vec("save-text", model, vectors, "--out-format", "word2vec")
    return seconds


if __name__ == "__main__":
    print(json.dumps({"seconds": train(Path(sys.argv[1]), Path(sys.argv[2]))}))
