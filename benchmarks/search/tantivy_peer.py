"""tantivy as a peer: alone, and as the store of this package's ranking."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import tantivy

from textent_dist.corpus.document import Document
from textent_dist.corpus.tokenizer import Tokenizer

HEAP_BYTES = 512 << 20
PASSAGE_CHARACTERS = 350


def index_alone(folder: Path, documents: Sequence[Document], threads: int) -> tantivy.Index:
    """Title and text, by tantivy's own English tokenizer. The text is stored, as excerpts need it."""
    schema = tantivy.SchemaBuilder()
    for field in ("title", "text"):
        schema.add_text_field(field, stored=True, tokenizer_name="en_stem")
    index = tantivy.Index(schema.build(), str(folder))
    writer = index.writer(HEAP_BYTES, threads)
    for document in documents:
        writer.add_document(tantivy.Document(title=document.title, text=document.text))
    return _committed(index, writer)


def index_our_terms(folder: Path, documents: Sequence[Document], threads: int) -> tantivy.Index:
    """The least that a ranking on tantivy needs: our tokenizer's terms, and the text. It has no passages or links."""
    schema, tokenizer = tantivy.SchemaBuilder(), Tokenizer(flexible=True)
    schema.add_text_field("terms", tokenizer_name="stemmed_words")
    schema.add_bytes_field("text", stored=True, indexed=False)
    index = tantivy.Index(schema.build(), str(folder))
    # tantivy's threads stem far faster than Python could, so it is given words that are split and no more.
    analyzer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace()).filter(tantivy.Filter.stemmer("english"))
    index.register_tokenizer("stemmed_words", analyzer.build())
    writer = index.writer(HEAP_BYTES, threads)
    for first in range(0, len(documents), 200):
        batch = documents[first : first + 200]
        words = tokenizer.split([f"{document.title}\n{document.text}" for document in batch])
        spaced = np.insert(words.strings.blob, words.strings.offsets[1:], ord(" ")).tobytes()
        bounds = (words.strings.offsets[words.offsets] + words.offsets).tolist()
        for document, (start, end) in zip(batch, pairwise(bounds), strict=True):
            writer.add_document(tantivy.Document(terms=spaced[start:end].decode(), text=document.text.encode()))
    return _committed(index, writer)


def index_passages(folder: Path, documents: Sequence[Document], threads: int) -> tantivy.Index:
    """What the best passage and the text around links need besides: each passage as a document of its own."""
    pieces = [
        Document(document.title, document.text[start : start + PASSAGE_CHARACTERS])
        for document in documents
        for start in range(0, len(document.text), PASSAGE_CHARACTERS)
    ]
    return index_our_terms(folder, pieces, threads)


def _committed(index: tantivy.Index, writer: tantivy.IndexWriter) -> tantivy.Index:
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index
