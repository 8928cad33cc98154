"""Indexing and searching beside tantivy and Faiss, in one run. It exits 1 at a missed target.

    python -m benchmarks.search.speed --data ../shared/data --models DIR [--sizes simplewiki paper]

At the paper's size the vectors are synthetic, and the pages are the first 800 characters of Simple Wikipedia's,
repeated under new titles. Queries are that corpus's dev questions, one at a time, and each gets 10 results.
Every indexer gets the documents in memory, and all cores. Searches run on one thread. Use a quiet machine.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np
import tantivy

from benchmarks.commands import measure
from benchmarks.model.synthetic import synthetic_model
from benchmarks.search import tantivy_peer
from benchmarks.search.corpora import open_corpus, parser
from textent_dist import TextEnt
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.document import Document
from textent_dist.corpus.readers import read_documents
from textent_dist.model.text_index import TEXT_INDEX, index_place, write_index
from textent_dist.runtime.cores import count_cores
from textent_dist.search.pages import Pages
from textent_dist.search.ranking import CANDIDATES
from textent_dist.search.reading import pages_of
from textent_dist.search.tokens import SPLITTER

K, QUERIES, ABSTRACT_CHARACTERS, PAGES_AT_ONCE = 10, 600, 800, 10_000
MOST_INDEXING, LEAST_SPEED_UP, MOST_COLD_SECONDS = 1.5, 2, 2


def timed(label: str, work: Callable[[], object]) -> float:
    began, cpu = time.perf_counter(), time.process_time()
    work()
    seconds = time.perf_counter() - began
    print(f"  {label:58}{seconds:7.2f} s, {time.process_time() - cpu:6.2f} s of CPU", flush=True)
    return seconds


def per_query(label: str, search: Callable[[str], object], queries: Sequence[str]) -> float:
    """The mean, after a few queries to warm up."""
    for query in queries[:20]:
        search(query)
    times = []
    for query in queries[20:]:
        began = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - began))
    print(
        f"  {label:58}{np.mean(times):7.2f} ms, {np.percentile(times, 99):5.2f} ms at the 99th percentile", flush=True
    )
    return float(np.mean(times))


def index_ours(folder: Path, model: TextEnt, documents: Sequence[Document]) -> None:
    with TEXT_INDEX.writing(folder) as partial_folder:
        chunks = (pages_of(list(documents[at : at + PAGES_AT_ONCE])) for at in range(0, len(documents), PAGES_AT_ONCE))
        write_index(partial_folder, Pages.join(chunks, partial_folder), model.vocabulary)


def compare_indexing(model: TextEnt, documents: Sequence[Document], scratch: Path, ours: Path) -> bool:
    index_ours(scratch / "warm", model, [replace(document, text=document.text[:9], links=[]) for document in documents])
    seconds = {}
    for label, build in (
        ("tantivy", tantivy_peer.index_alone),
        ("tantivy on our words: pages", tantivy_peer.index_our_terms),
        ("tantivy on our words: passages", tantivy_peer.index_passages),
    ):
        (folder := scratch / build.__name__).mkdir()
        seconds[label] = timed(f"index, {label}", partial(build, folder, documents, count_cores()))
    theirs, pages, passages = seconds.values()
    ratio = timed("index, ours", partial(index_ours, ours, model, documents)) / theirs
    print(f"  Ours takes {ratio:.2f} times tantivy's time; its pages and passages {(pages + passages) / theirs:.2f}")
    return ratio <= MOST_INDEXING


def compare_searching(model: TextEnt, index: tantivy.Index, queries: Sequence[str]) -> bool:
    searcher, vectors = index.searcher(), faiss.IndexFlatIP(model.dim)
    vectors.add(unit_rows(model.entity_vectors))
    faiss.omp_set_num_threads(1)

    def parsed(text: str) -> tantivy.Query:
        return index.parse_query(" ".join(re.findall(r"\w+", text.lower())), ["title", "text"])

    def ranked(text: str) -> tuple[tantivy.Query, list]:
        query = parsed(text)
        return query, searcher.search(query, K, count=False).hits

    def with_excerpts(text: str) -> list:
        query, hits = ranked(text)
        snippets = tantivy.SnippetGenerator.create(searcher, query, index.schema, "text")
        return [snippets.snippet_from_doc(searcher.doc(address)).to_html() for _, address in hits]

    def with_faiss(text: str) -> tuple:
        return ranked(text), vectors.search(unit_rows(model.encode([text])), K)

    def with_candidates(text: str) -> object:
        """Without an index of passages, the best one can only be found in each candidate's text."""
        hits = searcher.search(parsed(text), CANDIDATES, count=False).hits
        words = SPLITTER.split([searcher.doc(address)["text"][0] for _, address in hits])
        return model.text_index.terms.find_all(words.strings)

    per_query("search, tantivy, and the terms of its best 100 pages", with_candidates, queries)
    alone = per_query("search, tantivy without excerpts", ranked, queries)
    per_query("search, tantivy with excerpts", with_excerpts, queries)
    both = per_query("search, tantivy without excerpts, and exact Faiss", with_faiss, queries[: QUERIES // 3])
    ours = per_query("search, ours with excerpts", lambda text: model.search_many([text], K)[0].to_json(), queries)
    print(f"  Ours is {both / ours:.1f} times as fast as tantivy with Faiss, and {alone / ours:.1f} as tantivy alone")
    return both / ours >= LEAST_SPEED_UP


def cold_search(folder: Path, query: str) -> bool:
    """The whole command, in a new process: with the files in the page cache, and then without."""
    measure("textent", "search", folder, query)  # compiles what is not in Numba's cache
    cached = measure("textent", "search", folder, query)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    evicted = measure("textent", "search", folder, query)
    print(
        f"  `textent search`: {cached.seconds:.2f} s and {cached.peak_gb():.2f} GB; {evicted.seconds:.2f} s from disk"
    )
    return max(cached.seconds, evicted.seconds) < MOST_COLD_SECONDS


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", nargs="+", choices=["simplewiki", "paper"], default=["simplewiki", "paper"])
    options = arguments.parse_args()
    corpus = open_corpus("simplewiki", "dev", options)
    by_title = {document.title: document for document in read_documents([corpus.source])}
    texts = [text for queries in corpus.queries.values() for text in queries.texts]
    queries, met = [texts[number] for number in np.random.default_rng(0).permutation(len(texts))[:QUERIES]], []
    for size in options.sizes:
        folder = options.models / "simplewiki" if size == "simplewiki" else synthetic_model(options.models / "paper")
        model = TextEnt.load(folder)
        if size == "simplewiki":
            documents = [by_title[title] for title in model]
        else:
            pages = zip(model, cycle(by_title.values()))
            documents = [Document(title, page.text[:ABSTRACT_CHARACTERS]) for title, page in pages]
        print(f"{size}: {len(documents):,} pages, {sum(len(page.text) for page in documents) / 1e6:.0f}M characters")
        with TemporaryDirectory(dir=options.models) as scratch:
            met.append(compare_indexing(model, documents, Path(scratch), index_place(folder, public=False)))
            peer = tantivy.Index.open(str(Path(scratch, tantivy_peer.index_alone.__name__)))
            met.append(compare_searching(TextEnt.load(folder), peer, queries))
        del model  # its maps would keep the files in the page cache
        met.append(cold_search(folder, queries[0]))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
