"""Dump to finished shards, beside Wikipedia2Vec's `build-dump-db` and `build-dictionary`; and JSON Lines on one core.

python -m benchmarks.corpus.preparation dump PAGES.xml.bz2 FOLDER [--copies 10] [--no-peer]
python -m benchmarks.corpus.preparation jsonl CORPUS.jsonl FOLDER
python -m benchmarks.corpus.preparation names NEW.jsonl FOLDER
"""

import argparse
import bz2
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

from benchmarks.commands import Measured, measure
from textent_dist.corpus.readers import source_documents
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.shards import Dataset
from textent_dist.io.atomic import atomic_path

SPEED_UP, LINK_SHARE, WORDS_PER_SECOND = 5, 0.98, 5e6
WIKIPEDIA_SHARE, WIKIPEDIA_GB = 0.05, 16


def repeated(dump: Path, copies: int, folder: Path) -> Path:
    """The pages again and again under new titles and ids, as one bzip2 stream."""
    path = folder / f"{copies}-times-{dump.name}" if copies > 1 else dump
    if not path.exists():
        header, _, rest = bz2.decompress(dump.read_bytes()).partition(b"<page>")
        pages = b"<page>" + rest.partition(b"</mediawiki>")[0]
        with atomic_path(path) as partial, bz2.open(partial, "wb") as out:
            out.write(header + pages)
            for copy in range(1, copies):
                renamed = pages.replace(b"</title>", b" (copy %d)</title>" % copy)
                out.write(re.sub(rb"<id>(\d+)", b"<id>%d0000000\\1" % copy, renamed))
            out.write(b"</mediawiki>\n")
    return path


def prepare(corpus: Path, folder: Path, *arguments: object) -> tuple[Measured, Dataset]:
    run = measure("textent", "prepare", corpus, "--out", folder / "data", "--overwrite", *arguments)
    return run, Dataset(folder / "data")


def shared_links(data: Dataset, database: Path, titles: int) -> tuple[int, int]:
    """On the first pages: how many links to articles the peer finds, and how many of those we find too."""
    from wikipedia2vec.dump_db import DumpDB

    peer, site = DumpDB(str(database)), Site.unknown()
    theirs = both = 0
    for _, document in zip(range(titles), source_documents(data), strict=False):
        if document.redirect is None:
            links = (link for paragraph in peer.get_paragraphs(document.title) for link in paragraph.wiki_links)
            # The peer capitalises the prefixes of other languages, and takes categories and files for articles.
            names = (
                link.title[:1].lower() + link.title[1:] if link.title[:2].istitle() else link.title for link in links
            )
            found = Counter(filter(None, map(site.entity, names)))
            theirs += found.total()
            both += (found & Counter(link.target for link in document.links)).total()
    return theirs, both


def dump_benchmark(dump: Path, folder: Path, copies: int, with_peer: bool) -> tuple[dict, bool]:
    corpus = repeated(dump, copies, folder)
    ours, data = prepare(corpus, folder)
    result = {"seconds": ours.seconds, "peak_gb": ours.peak_gb(), "words": data.summary["words"]["read"]}
    if not with_peer:
        return result, True
    database = folder / "peer.db"
    database.unlink(missing_ok=True)
    steps = [
        measure("wikipedia2vec", "build-dump-db", corpus, database),
        measure("wikipedia2vec", "build-dictionary", database, folder / "peer.dictionary"),
    ]
    theirs, both = shared_links(data, database, data.summary["documents"]["read"] // copies)
    result["peer_seconds"] = [step.seconds for step in steps]
    result |= {
        "speed_up": sum(result["peer_seconds"]) / ours.seconds,
        "peer_links": theirs,
        "link_share": both / theirs,
    }
    return result, result["speed_up"] >= SPEED_UP and result["link_share"] >= LINK_SHARE


def jsonl_benchmark(corpus: Path, folder: Path) -> tuple[dict, bool]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    run, data = prepare(corpus, folder, "--workers", 1)
    rate = data.summary["words"]["read"] / run.seconds
    return {"seconds": run.seconds, "peak_gb": run.peak_gb(), "words_per_second": rate}, rate >= WORDS_PER_SECOND


def names_benchmark(corpus: Path, folder: Path) -> tuple[dict, bool]:
    """Memory follows names and distinct words, so short articles will do for a share of English Wikipedia's.

    Taken as 7 million articles, each with 2 redirects, 6 links to titles that have no page, and 4 words of its own.
    """
    if not corpus.exists():
        with atomic_path(corpus) as partial, partial.open("w") as out:
            for number in range(int(7e6 * WIKIPEDIA_SHARE)):
                title, url = f"An article titled {number}", f"https://en.wikipedia.org/wiki/An_article_titled_{number}"
                targets = [f"A missing page {number} {n}" for n in range(6)] + [f"An article titled {number ^ 1}"] * 3
                links = [{"start": 0, "end": 4, "target": target} for target in targets]
                text = " ".join([f"word{number}x{n}" for n in range(4)] + [f"word{number // 2}"] * 3)
                print(json.dumps({"title": title, "text": text, "links": links, "id": number, "url": url}), file=out)
                for name in ("Another name", "Une autre désignation"):
                    print(json.dumps({"title": f"{name} {number}", "redirect": title}), file=out)
    run, _ = prepare(
        corpus, folder, "--workers", 1, "--set", "corpus.min_word_count=5", "--set", "corpus.min_entity_count=3"
    )
    result = {"seconds": run.seconds, "peak_gb": run.peak_gb(), "scaled_gb": run.peak_gb() / WIKIPEDIA_SHARE}
    return result, result["scaled_gb"] < WIKIPEDIA_GB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["dump", "jsonl", "names"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    if arguments.kind == "dump":
        result, met = dump_benchmark(arguments.corpus, arguments.folder, arguments.copies, not arguments.no_peer)
    elif arguments.kind == "names":
        result, met = names_benchmark(arguments.corpus, arguments.folder)
    else:
        result, met = jsonl_benchmark(arguments.corpus, arguments.folder)
    print(json.dumps(result))
    sys.exit(None if met else "a target was missed")


if __name__ == "__main__":
    main()
