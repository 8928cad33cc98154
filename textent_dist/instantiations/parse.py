"""Tokens, tags and dependencies of a text, from spaCy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

from textent_dist.arrays.ragged import equal_runs
from textent_dist.runtime.errors import UserError, import_extra

SPACY_MODEL = "en_core_web_sm"
_WIDEST_WRAPPED_LINE = 132
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*[\r\n]")
# spaCy's memory grows with a paragraph, so a huge one is cut after a sentence, or failing that after a word.
_PIECE = re.compile(r"(?=\S)(?:.{1,20000}\Z|.{1,20000}[.!?](?=\s)|.{1,20000}(?=\s)|.{1,20000})", re.DOTALL)


@dataclass(slots=True)
class Parse:
    """One entry a token in each list. Relations are spaCy's or Universal Dependencies'."""

    starts: list[int] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    lemmas: list[str] = field(default_factory=list)
    """In lower case."""
    tags: list[str] = field(default_factory=list)
    """Penn Treebank tags."""
    heads: list[int] = field(default_factory=list)
    """A root is its own head."""
    relations: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Named-entity types; empty outside a name. A parse from a file has none until `ensure_parsed` adds them."""
    sentences: list[int] = field(default_factory=list)
    """The number of the token's sentence."""

    def end(self, token: int) -> int:
        return self.starts[token] + len(self.words[token])

    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.words]
        for token, head in enumerate(self.heads):
            if head != token:
                children[head].append(token)
        return children

    def sentence_spans(self) -> list[tuple[int, int]]:
        """Each sentence's offsets in the text."""
        return [(self.starts[first], self.end(after - 1)) for first, after in equal_runs(self.sentences)]


@cache
def load_spacy() -> Any:
    spacy = import_extra("spacy", "instantiations")
    try:
        nlp = spacy.load(SPACY_MODEL, exclude=["senter"])
    except OSError:
        raise UserError(
            "spaCy's English model is not installed; run `make instantiations`, "
            f"or: python -m spacy download {SPACY_MODEL}"
        ) from None
    # NumPy's BLAS in place of spaCy's own gives the same parses, on recent processors in under half the time.
    operations = import_extra("thinc.api", "instantiations").NumpyOps(use_blis=False)
    for name in ("tok2vec", "tagger", "parser", "ner"):
        for layer in nlp.get_pipe(name).model.walk():
            layer.ops = operations
    return nlp


def parse_texts(texts: Sequence[str]) -> list[Parse]:
    """The result does not depend on the kind or amount of white space within a paragraph."""
    pieces = [
        (number, piece)
        for number, text in enumerate(texts)
        for start, end in _paragraphs(text)
        for piece in _PIECE.finditer(text, start, end)
    ]
    parses = [Parse() for _ in texts]
    documents = load_spacy().pipe((" ".join(piece[0].split()) for _, piece in pieces), batch_size=32)
    for (number, piece), document in zip(pieces, documents, strict=True):
        _extend(parses[number], document, texts[number], piece.start())
    return parses


def find_names(parse: Parse) -> list[str]:
    """The named-entity type of each word of a parse that came from a file."""
    sentences = [parse.words[first:after] for first, after in equal_runs(parse.sentences)]
    nlp = load_spacy()
    document = import_extra("spacy.tokens", "instantiations").Doc
    tagged = nlp.get_pipe("ner").pipe((document(nlp.vocab, words) for words in sentences), batch_size=64)
    return [token.ent_type_ for sentence in tagged for token in sentence]


def _paragraphs(text: str) -> Iterator[tuple[int, int]]:
    """A line break ends a paragraph, so that headings stand alone, unless the block of lines is hard-wrapped."""
    edges = [0, *(blank.end() for blank in _BLANK_LINE.finditer(text)), len(text)]
    for start, end in pairwise(edges):
        lines = list(_LINE.finditer(text, start, end))
        # Lines that stop in the middle of a sentence.
        continued = sum(after[0][0].islower() and line[0][-1] not in ".!?" for line, after in pairwise(lines))
        often_continued = continued > 0 and 3 * continued >= len(lines) - 1
        if often_continued and max(len(line[0]) for line in lines) <= _WIDEST_WRAPPED_LINE:
            yield lines[0].start(), lines[-1].end()
        else:
            yield from (line.span() for line in lines)


def _extend(parse: Parse, document: Any, text: str, position: int) -> None:
    """Append the tokens of a spaCy document, whose words stand in `text` from `position` on."""
    base, sentence = len(parse.words), parse.sentences[-1] if parse.sentences else -1
    for token in document:
        word = token.text
        position = text.index(word, position)
        sentence += bool(token.is_sent_start)
        parse.starts.append(position)
        parse.words.append(word)
        parse.lemmas.append(token.lemma_.lower())
        parse.tags.append(token.tag_)
        parse.heads.append(base + token.head.i)
        parse.relations.append(token.dep_)
        parse.names.append(token.ent_type_)
        parse.sentences.append(sentence)
        position += len(word)
