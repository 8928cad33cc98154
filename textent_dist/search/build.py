"""From pages to all that a search reads: terms, tokens, passages, links and inverted lists."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.near_keys import index_keys
from textent_dist.arrays.ragged import offsets_of, owners, ranges, read_only
from textent_dist.arrays.spool import spool
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.languages import choose_language
from textent_dist.corpus.lexicon import Families, Lexicon
from textent_dist.corpus.titles import maybe_not_normal
from textent_dist.corpus.tokenizer import Words
from textent_dist.io.tensors import Pieces
from textent_dist.kernels.cpu.lanes import lean_kernel
from textent_dist.search.pages import Pages, by_size
from textent_dist.search.passages import cut_passages
from textent_dist.search.postings import Field, count_pages, invert
from textent_dist.search.tokens import FLAG_BITS, SPLITTER, as_tokens

K1, B = 1.2, 0.6
_BYTES_TO_SPLIT, _TOKENS_AT_ONCE = 1 << 18, 1 << 20
_LONGEST_ANCHOR = 12
"""In tokens. A longer link is a sentence or a card, and no name."""


def derive(
    pages: Pages, entities: Entities, language: str | None, scratch: Path
) -> tuple[dict[str, np.ndarray | Pieces], str]:
    """The arrays of a `TextIndex`, and the stemmer's language, which is chosen by the text if none is given."""
    forms = Interner(min(len(pages.texts.blob) // 256, 1 << 20))
    body = spool(_split_pages(pages, entities.titles, forms), scratch)
    name_offsets, name_tokens = _split_all(_names_by_page(entities), forms, scratch)
    heading_offsets, heading_tokens = _split_all(pages.headings, forms, scratch)

    if not len(forms):  # no table may be empty. A word that is never counted is never found
        forms.add(["a"])
    families = _group_forms(forms, [body["tokens"], name_tokens, heading_tokens], language)
    # So far a token stands for a form. This gives that of its term.
    renumbered = (families.family_of[:, None] << FLAG_BITS | np.arange(1 << FLAG_BITS, dtype=np.int32)).reshape(-1)
    tokens = spool(({"tokens": renumbered[chunk]} for chunk in _chunks(body["tokens"])), scratch)["tokens"]
    lexicon = families.lexicon(np.arange(len(families.stems)))

    targets = _resolve(pages.link_names, entities)
    links = np.flatnonzero((targets >= 0) & (targets != owners(pages.link_offsets)))
    passage_tokens = body["passage_token_offsets"]
    page_tokens = passage_tokens[body["page_passage_offsets"]]
    targets, link_tokens = targets[links], body["link_tokens"][links]
    first_names = entities.alias_offsets + np.arange(len(entities) + 1)
    title_lengths = np.diff(name_offsets)[first_names[:-1]]
    no_lengths = np.zeros(len(pages))
    fields = [  # in the order of FIELDS
        Field.of(page_tokens, tokens, K1, B, np.diff(page_tokens)),
        Field.of(name_offsets[first_names], renumbered[name_tokens], K1, B, title_lengths),
        Field.of(heading_offsets[pages.section_offsets], renumbered[heading_tokens], K1, 0, no_lengths),
        Field.of(*_anchor_tokens(tokens, link_tokens, targets, len(pages)), K1, 0, no_lengths),
    ]
    arrays: dict[str, np.ndarray | Pieces] = {
        "tokens": tokens,
        "page_passage_offsets": body["page_passage_offsets"],
        "passage_token_offsets": passage_tokens,
        "passage_byte_offsets": np.append(body["passage_bytes"], len(pages.texts.blob)),
        "passage_sections": body["passage_sections"],
        "inlinks": np.bincount(targets, minlength=len(pages)).astype(np.int32),
        **_passage_links(passage_tokens, link_tokens[:, 0], targets),
        **_inverted(fields, len(lexicon)),
        **lexicon.tensors("terms"),
        **_spellings(families, lexicon, name_tokens >> FLAG_BITS),
    }
    return arrays, families.stemming.language


def _split_pages(pages: Pages, titles: Strings, forms: Interner) -> Iterator[dict[str, np.ndarray]]:
    """Chunks of tokens and passages. A page's title comes before its text, in its first passage."""
    tokens_before = 0
    for start, stop in by_size(pages.texts.offsets + titles.offsets, _BYTES_TO_SPLIT):
        own_titles = _slice(titles, start, stop)
        texts = [f"{title}\n{text}" for title, text in zip(own_titles, _slice(pages.texts, start, stop), strict=True)]
        words, shifts = SPLITTER.split(texts), np.array([len(title) + 1 for title in own_titles])
        offsets, passages = cut_passages(pages, start, stop)
        passage_tokens = _locate(words, shifts, offsets, passages[:, 1])
        passage_tokens[offsets[:-1]] = words.offsets[:-1]
        link_offsets = pages.link_offsets[start : stop + 1]
        spans = pages.link_spans[link_offsets[0] : link_offsets[-1]]
        link_tokens = _locate(words, shifts, 2 * (link_offsets - link_offsets[0]), spans.reshape(-1))
        yield {
            "tokens": as_tokens(words, forms.add(words.strings)),
            "page_passage_offsets": offsets,
            "passage_token_offsets": np.append(passage_tokens, words.offsets[-1]),
            "passage_bytes": passages[:, 0],
            "passage_sections": passages[:, 2].astype(np.int32),
            "link_tokens": tokens_before + link_tokens.reshape(-1, 2),
        }
        tokens_before += words.offsets[-1]


def _locate(words: Words, shifts: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """For each position in a text, the number of the first word that ends after it. `offsets` are by text."""
    found = positions + np.repeat(shifts, np.diff(offsets))
    _first_words_after(words.offsets, words.spans, offsets, found)
    return found


@lean_kernel
def _first_words_after(word_offsets: np.ndarray, spans: np.ndarray, offsets: np.ndarray, found: np.ndarray) -> None:
    """Bisects, since links need not be in order."""
    for text in range(len(offsets) - 1):
        for item in range(offsets[text], offsets[text + 1]):
            low, high = word_offsets[text], word_offsets[text + 1]
            while low < high:
                middle = (low + high) >> 1
                is_before = spans[middle, 1] <= found[item]
                low, high = (middle + 1 if is_before else low), (high if is_before else middle)
            found[item] = low


def _split_all(texts: Strings, forms: Interner, scratch: Path) -> tuple[np.ndarray, np.ndarray]:
    chunks = (SPLITTER.split(_slice(texts, start, stop)) for start, stop in by_size(texts.offsets, _BYTES_TO_SPLIT))
    joined = spool(
        ({"offsets": words.offsets, "tokens": as_tokens(words, forms.add(words.strings))} for words in chunks), scratch
    )
    return joined["offsets"], joined["tokens"]


def _slice(strings: Strings, start: int, stop: int) -> list[str]:
    return list(Strings(strings.blob, strings.offsets[start : stop + 1]))


def _chunks(tokens: np.ndarray) -> Iterator[np.ndarray]:
    return (tokens[start : start + _TOKENS_AT_ONCE] for start in range(0, len(tokens) + 1, _TOKENS_AT_ONCE))


def _names_by_page(entities: Entities) -> Strings:
    """Each title, followed by its aliases."""
    rows = np.concatenate([np.arange(len(entities)), owners(entities.alias_offsets)])
    return Strings.join([entities.titles, entities.aliases]).take(np.argsort(rows, kind="stable"))


def _group_forms(forms: Interner, all_tokens: list[np.ndarray], language: str | None) -> Families:
    table, counts = forms.table, np.zeros(len(forms) + 1, np.int64)  # the last is for a word that is not found
    for chunk in chain.from_iterable(map(_chunks, all_tokens)):
        np.add.at(counts, chunk >> FLAG_BITS, 1)
    language = language or choose_language(lambda word: counts.item(table.find(word)), counts.sum())
    return Families.of(table, counts[:-1], replace(SPLITTER, language=language).stemming)


def _resolve(names: Strings, entities: Entities) -> np.ndarray:
    """Each link's entity, or -1."""
    distinct = Interner(len(entities))
    numbers = distinct.add(names)
    table = distinct.table
    rows = entities.titles.find_all(table)
    by_alias = np.append(owners(entities.alias_offsets), -1)[entities.aliases.find_all(table)]
    rows = np.where(rows >= 0, rows, by_alias)
    # Most names without a page are in normal form, and need no look-up of their own.
    missing = np.flatnonzero(rows < 0)
    rest = table.take(missing)
    others = (entities.ids, entities.urls, entities.respelled)
    hopeful = np.any([column.find_all(rest) >= 0 for column in others], axis=0)
    hopeful[[number for number, _ in maybe_not_normal(rest)]] = True
    for number, name in zip(missing[hopeful], table.take(missing[hopeful]), strict=True):
        row = entities.find(name)
        # A link to the year 1984 does not mean the page whose id is 1984.
        rows[number] = -1 if row is None or name.isdigit() else row
    return rows[numbers]


def _anchor_tokens(
    tokens: np.ndarray, link_tokens: np.ndarray, targets: np.ndarray, pages: int
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets by page, and the tokens of the links to it."""
    lengths = link_tokens[:, 1] - link_tokens[:, 0]
    lengths[lengths > _LONGEST_ANCHOR] = 0
    order = np.sort(targets.astype(np.int64) << 35 | np.arange(len(targets))) & (1 << 35) - 1  # a quick argsort
    sizes = np.bincount(targets, lengths, minlength=pages).astype(np.int64)
    return offsets_of(sizes), tokens[ranges(link_tokens[order, 0], lengths[order])]


def _passage_links(passage_tokens: np.ndarray, link_starts: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    order = np.argsort(link_starts, kind="stable")
    return {
        "passage_link_offsets": np.searchsorted(link_starts[order], passage_tokens),
        "passage_link_targets": targets[order].astype(np.int32),
    }


def _inverted(fields: list[Field], terms: int) -> dict[str, np.ndarray | Pieces]:
    """The lists of all fields, end to end. That of a term in a field is number `field * terms + term`."""
    counts = [count_pages(field, terms) for field in fields]
    offsets = offsets_of(np.concatenate(counts))
    chunks = chain.from_iterable(map(invert, fields, map(offsets_of, counts)))
    return {"posting_offsets": offsets, "postings": Pieces((offsets[-1],), chunks, np.dtype(np.uint32))}


def _spellings(families: Families, lexicon: Lexicon, name_forms: np.ndarray) -> dict[str, np.ndarray]:
    """What corrects a typo, and the words of names in order, which complete a word's start."""
    used = np.flatnonzero(np.bincount(name_forms))
    spelled = list(families.folded.take(used))
    in_order = used[sorted(range(len(used)), key=spelled.__getitem__)]
    return {
        **index_keys(lexicon.forms, read_only(lexicon.form_rows), "spelling"),
        **families.folded.take(in_order).tensors("name_words"),
        "name_word_terms": families.family_of[in_order],
    }
