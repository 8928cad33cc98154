"""The parallel stage of preparation: one part of the input becomes arrays, with a small vocabulary of its own."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np
import orjson
from backports import zstd

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.arrays.strings import Strings, columns_from_tensors, columns_to_tensors
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.drafts import draft_names
from textent_dist.corpus.readers.packed import PackedLinks
from textent_dist.corpus.readers.parts import Part
from textent_dist.corpus.titles import normalise_title
from textent_dist.io.atomic import atomic_path
from textent_dist.io.storage import crc32
from textent_dist.io.tensors import open_tensors, write_tensors
from textent_dist.kernels.cpu.lanes import lean_kernel

Annotate = Callable[[Document], Document]

_BATCH_CHARACTERS = 1 << 17
"""Few enough for the tokenizer's arrays to stay in the processor's cache."""
_DISAMBIGUATION = "(disambiguation)"


@dataclass
class TokenizedPart:
    """Words are numbers in `words`; titles and link targets are numbers in `names`. Most arrays go by article."""

    words: Strings
    names: Strings
    titles: np.ndarray
    ids: Strings
    urls: Strings
    places: Strings
    disambiguation: np.ndarray
    checksums: np.ndarray
    lengths: np.ndarray
    """[articles, 4]: words in the text, words in the introduction or text, and the same two counts of links."""
    word_offsets: np.ndarray
    word_ids: np.ndarray
    """Without those that truncation removes."""
    title_offsets: np.ndarray
    title_ids: np.ndarray
    link_offsets: np.ndarray
    link_names: np.ndarray
    """All of them, since in-links are counted before truncation."""
    link_positions: np.ndarray
    pointers: np.ndarray
    """[n, 4]: a name, the title that it stands for, whether it is listed as an alias, and its article or -1."""
    redirects: np.ndarray
    case_sensitive: np.ndarray
    notes: Strings
    """Four strings for each page with a problem or left out: title, place, reason left out, problem."""
    draft_names: Strings
    """Every name by which a link could mean one of the drafts that were left out."""

    def save(self, path: Path, source: bytes) -> None:
        """`source` is the documents in the native format, compressed. It is a file of its own in the data set too."""
        with atomic_path(source_path(path)) as partial:
            partial.write_bytes(source)
        with atomic_path(path) as partial:
            write_tensors(partial, columns_to_tensors(vars(self)))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**columns_from_tensors(open_tensors(path), cls.__dataclass_fields__, Strings))


def source_path(part_path: Path) -> Path:
    return part_path.with_name(f"{part_path.name}.jsonl.zst")


def tokenize_part(part: Part, config: CorpusConfig, annotate: Annotate | None = None) -> tuple[TokenizedPart, bytes]:
    """The arguments for `TokenizedPart.save`."""
    with _no_collection():
        return (None if annotate else _from_packed(part, config)) or _from_documents(part, config, annotate)


def _from_packed(part: Part, config: CorpusConfig) -> tuple[TokenizedPart, bytes] | None:
    if not (packed := part.read_packed and part.read_packed()):
        return None
    pages, links, source = packed
    articles = [page for page in pages if page.redirect is None]
    targets, bounds = links.targets.blob.data, pairwise(links.targets.offsets[links.offsets].tolist())
    checksums = [crc32(targets[a:b], article.digest()) for (a, b), article in zip(bounds, articles, strict=True)]
    # Even Zstandard's lowest ordinary level would be the largest cost here.
    return _tokenized(pages, articles, links, config, checksums), zstd.compress(source, -15)


def _from_documents(part: Part, config: CorpusConfig, annotate: Annotate | None) -> tuple[TokenizedPart, bytes]:
    pages = list(part.read())
    articles = [page for page in pages if page.redirect is None and not page.left_out]
    checksums = list(map(Document.digest, articles))
    articles = list(map(annotate, articles)) if annotate else articles
    in_order = iter(articles)
    records = ((page if page.redirect else next(in_order)).to_json() for page in pages if not page.left_out)
    source = b"".join([orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records])
    return _tokenized(pages, articles, PackedLinks.of(articles), config, checksums), zstd.compress(source, 1)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A part makes many objects and no cycles. Looking for cycles among them would take a quarter of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _tokenized(
    pages: list[Document],
    articles: list[Document],
    links: PackedLinks,
    config: CorpusConfig,
    checksums: list[int],
) -> TokenizedPart:
    text_offsets = offsets_of([len(article.text) + 1 for article in articles])  # as if laid end to end
    # Guesses at how many distinct ones there are, so that the tables seldom grow.
    words = Interner(min(int(text_offsets[-1]) // 64, 1 << 17))
    names = Interner(len(links.targets) // 4 + len(articles))
    order = np.argsort(links.spans[:, 0] + text_offsets[owners(links.offsets)], kind="stable")  # in reading order
    starts = links.spans[:, 0][order]

    batch_numbers = text_offsets[:-1] // _BATCH_CHARACTERS  # [articles]
    cuts = [0, *np.flatnonzero(np.diff(batch_numbers)) + 1, len(articles)]
    batches = [_tokenize(articles[a:b], links.offsets[a : b + 1], starts, config, words) for a, b in pairwise(cuts)]
    lengths, word_ids, link_positions = map(np.concatenate, zip(*batches, strict=True))
    titles = [article.title for article in articles]
    title_words = config.make_tokenizer().split(titles)
    pointers = list(_pointers(pages))
    pointed = [names.add(list(map(itemgetter(column), pointers))) for column in (0, 1)]
    noted = [page for page in pages if page.problem or page.left_out]
    return TokenizedPart(
        titles=names.add(titles),
        ids=Strings.from_strings([article.id or "" for article in articles]),
        urls=Strings.from_strings([article.url or "" for article in articles]),
        places=Strings.from_strings([article.place for article in articles]),
        disambiguation=np.array(
            [page.disambiguation or page.title.endswith(_DISAMBIGUATION) for page in articles], bool
        ),
        checksums=np.array(checksums, np.int64),
        lengths=lengths,
        word_offsets=offsets_of(np.minimum(lengths[:, 1], config.page_words)),
        word_ids=word_ids,
        title_offsets=title_words.offsets,
        title_ids=words.add(title_words.strings),
        link_offsets=links.offsets,
        link_names=names.add(links.targets, order),
        link_positions=link_positions,
        pointers=np.column_stack([*pointed, np.array([pointer[2:] for pointer in pointers], np.int32).reshape(-1, 2)]),
        redirects=np.array([sum(page.redirect is not None for page in pages)]),
        case_sensitive=np.array([any(page.case_sensitive for page in pages)]),
        notes=Strings.from_strings(
            note or "" for page in noted for note in (page.title, page.place, page.left_out, page.problem)
        ),
        draft_names=Strings.from_strings(name for page in noted for name in draft_names(page)),
        words=Strings(words.table.blob, words.table.offsets),
        names=Strings(names.table.blob, names.table.offsets),
    )


def _tokenize(
    articles: list[Document], link_offsets: np.ndarray, starts: np.ndarray, config: CorpusConfig, vocabulary: Interner
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lengths, word ids and link positions of a few articles. `starts` are those of all the part's links."""
    words = config.make_tokenizer().split([article.text for article in articles])
    limits = [lead_end(article) if config.lead_only else sys.maxsize for article in articles]
    lengths, chosen = np.empty((len(articles), 4), np.int64), np.empty(len(words.spans), np.int64)
    starts = starts[link_offsets[0] : link_offsets[-1]]
    positions = np.empty(len(starts), np.int32)
    arrays = (words.offsets, words.spans, link_offsets - link_offsets[0], starts, np.array(limits, np.int64))
    count = _truncate(arrays, config.page_words, lengths, chosen, positions)
    return lengths, vocabulary.add(words.strings, chosen[:count]), positions


@lean_kernel
def _truncate(arrays: tuple, max_words: int, lengths: np.ndarray, chosen: np.ndarray, positions: np.ndarray) -> int:
    """Choose each text's words up to its limit and `max_words`, and place its links among them. Returns how many."""
    word_offsets, spans, link_offsets, starts, limits = arrays
    count = 0
    for text in range(len(limits)):
        first, end, links = word_offsets[text], word_offsets[text + 1], 0
        while end > first and spans[end - 1, 1] > limits[text]:
            end -= 1
        word, kept = first, min(end, first + max_words)
        for link in range(link_offsets[text], link_offsets[text + 1]):
            while word < kept and spans[word, 1] <= starts[link]:
                word += 1
            positions[link], links = word - first, links + (starts[link] < limits[text])
        for word in range(first, kept):
            chosen[count] = word
            count += 1
        lengths[text, 0], lengths[text, 1] = word_offsets[text + 1] - first, end - first
        lengths[text, 2], lengths[text, 3] = link_offsets[text + 1] - link_offsets[text], links
    return count


def _pointers(pages: list[Document]) -> Iterator[tuple[str, str, bool, int]]:
    """The rows of `TokenizedPart.pointers`, with the names spelled out."""
    article = -1
    for page in pages:
        if page.redirect is not None:
            yield page.title, page.redirect, True, -1
            continue
        article += not page.left_out
        if (page.aliases or page.id or page.url) and not page.left_out:
            yield from ((alias, page.title, True, article) for alias in dict.fromkeys(page.aliases))
            # A link may name an id or a URL. A number is more likely a year.
            for name in (page.id, page.url):
                if name and not name.isdigit() and normalise_title(name, page.case_sensitive) != page.title:
                    yield name, page.title, False, article


def lead_end(document: Document) -> int:
    """Where the source does not say, the introduction is the first paragraph."""
    if document.lead_end is not None:
        return document.lead_end
    text = document.text
    ends = [text.find(blank, len(text) - len(text.lstrip())) for blank in ("\n\n", "\r\n\r\n")]
    return min((end for end in ends if end >= 0), default=len(text))
