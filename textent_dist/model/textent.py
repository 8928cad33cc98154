"""The public face of a trained model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.entities import Entity
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.model.approximate import ApproximateIndex, open_index
from textent_dist.model.encoder import Encoder
from textent_dist.model.hub import locate
from textent_dist.model.names import Names, index_names, same_but_for_case
from textent_dist.model.nearest import Directions, nearest_among
from textent_dist.model.postprocessing import PostProcessing, postprocessing_of
from textent_dist.model.results import Hit, Results
from textent_dist.model.store import Stored, read_model
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import require

if TYPE_CHECKING:
    from textent_dist.model.second_encoder import SecondEncoder
    from textent_dist.search.excerpts import Excerpts
    from textent_dist.search.index import Passage, TextIndex

TEXTS_A_BATCH = 8192


class EntityLinker(Protocol):
    def entities(self, texts: list[str]) -> list[list[str]]: ...


class TextEnt:
    """Texts and entities in one vector space. Read-only, so that threads can share one."""

    def __init__(self, vocabulary: Vocabulary, tables: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> None:
        """`tables` are `inputs`, `id_weights`, `targets` and, for the full variant, `projection`."""
        self.vocabulary, self.config = vocabulary, config
        self.tables = {name: read_only(np.ascontiguousarray(table, np.float32)) for name, table in tables.items()}
        self.encoder = Encoder(vocabulary, self.tables, config)
        self.dim: int = self.encoder.dim
        self.path: Path | None = None
        self.summary: dict[str, Any] = {}
        """What training reported."""
        self.stored: Stored | None = None
        """The folder's contents, if the model was loaded from one."""
        self._index: ApproximateIndex | None = None
        self.second_encoder: SecondEncoder | None = None

    @classmethod
    def load(
        cls,
        source: str | Path,
        *,
        verify: bool = False,
        approximate: bool = False,
        in_memory: bool = False,
        second_encoder: str | Path | None = None,
    ) -> Self:
        """Open a folder, or `owner/name[@revision]` on the Hugging Face Hub.

        Every file's checksum is checked, with or without `verify`. `approximate` searches the index that
        `textent index` made. Large files are memory-mapped, and calls fail once one has been written over. With
        `in_memory` the model is a private copy, which nothing that happens to the folder affects.

        `second_encoder` is the folder or Hub name of a sentence encoder, with which `search` finds paraphrases. The
        first load with it encodes every page.
        """
        model = cls._of_stored(read_model(locate(source), in_memory), approximate)
        if second_encoder is not None:
            texts = model.text_index.pages.texts
            from textent_dist.model.second_encoder import SecondEncoder

            model.second_encoder = SecondEncoder(second_encoder, model.path, model.vocabulary.targets, texts)
        return model

    @classmethod
    def _of_stored(cls, stored: Stored, approximate: bool = False) -> Self:
        model = cls(stored.vocabulary, stored.tables, stored.config)
        model.path, model.stored, model.encoder = stored.files.folder.resolve(), stored, stored.encoder
        model.summary, model.fingerprint = stored.summary, stored.fingerprint
        model.directions = Directions(model.entity_vectors, stored.derived)
        model._names = Names(stored.derived, stored.vocabulary.tokenizer.flexible)
        if approximate:
            model._index = open_index(stored)
        return model

    def export(self, out: str | Path, format: str | None = None, rows: str | None = None) -> None:
        """Write word2vec, word2vec-binary, wikipedia2vec, tsv or parquet; by default, what the name of `out` says.

        `rows` is "entities", "words" or "all".
        """
        from textent_dist.model.export import export_vectors

        export_vectors(self, Path(out), format, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved model travels to another process as its path."""
        if self.stored:
            load = partial(type(self).load, approximate=bool(self._index), in_memory=self.stored.files.in_memory)
            if self.second_encoder:
                load = partial(load, second_encoder=self.second_encoder.encoder.folder.resolve())
            return load, (self.path,)
        return type(self), (self.vocabulary, self.tables, self.config)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        sizes = f"{len(self):,} entities, {len(self.vocabulary.words):,} words, {self.dim} dimensions"
        return f"<TextEnt-{self.encoder.variant}: {sizes}>"

    def __len__(self) -> int:
        return len(self.vocabulary.targets)

    def __iter__(self) -> Iterator[str]:
        """Titles, in the order of `entity_vectors`."""
        return iter(self.vocabulary.targets)

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    @cached_property
    def fingerprint(self) -> str:
        """Stored encodings stay valid for as long as this stays the same."""
        return self.encoder.fingerprint()

    def encode(
        self,
        texts: str | Iterable[str],
        entities: Iterable[str] | Iterable[Iterable[str]] | None = None,
        linker: EntityLinker | None = None,
    ) -> np.ndarray:
        """float32 [n, d], or [d] for one string. `entities` names each text's entities; a linker finds them instead.

        Unknown words and entities are left out, and a text with none that is known gives zeros.
        """
        self._check_files()
        if isinstance(texts, str):
            if entities is None and linker is None:
                return self.encoder.encode_one(texts)
            return self.encode([texts], None if entities is None else [entities], linker)[0]  # type: ignore[list-item]
        batches = list(self.encode_stream(texts, entities, linker)) or [np.zeros((0, self.dim), np.float32)]
        return batches[0] if len(batches) == 1 else np.concatenate(batches)

    def encode_stream(
        self,
        texts: Iterable[str],
        entities: Iterable[Iterable[str]] | None = None,
        linker: EntityLinker | None = None,
    ) -> Iterator[np.ndarray]:
        """The rows of `encode`, some thousands at a time, for a stream that does not fit in memory."""
        if entities is not None and linker is not None:
            raise UserError("give either entities or a linker to find them, not both")
        rest, names, done = iter(texts), None if entities is None else iter(entities), 0
        while batch := list(islice(rest, TEXTS_A_BATCH)):
            for place, text in enumerate(batch, done):
                if not isinstance(text, str):
                    raise UserError(f'text {place} is {text!r:.40}, not a string; give "" for a missing text')
            bags: Sequence[Iterable[str]] | None = linker.entities(batch) if linker else None
            if names is not None:
                bags = list(islice(names, len(batch)))
                if len(bags) < len(batch) or any(isinstance(bag, str) for bag in bags):
                    raise UserError("entities must hold one list of names for each text")
            self._check_files()
            yield self.encoder.encode(batch, bags)
            done += len(batch)
        if names is not None and next(names, None) is not None:
            raise UserError(f"entities holds more lists than the {done} texts; give one list of names for each text")

    def topical(self, encodings: np.ndarray) -> np.ndarray:
        """Rows of `encode`, made fit for clustering, classifying and comparing texts with each other.

        Post-processing changes how much a text's topic counts, and this undoes that. The result no
        longer compares with `entity_vectors`. A model without post-processing leaves the rows as they are.
        """
        self._check_files()
        return self.postprocessing.undo(encodings)

    def unknown_words(self, text: str) -> list[str]:
        self._check_files()
        words = self.vocabulary.tokenizer.split([text]).strings
        unknown = np.flatnonzero(self.vocabulary.words.find_all(words) < 0)
        return list(dict.fromkeys(words.take(unknown))) if len(unknown) else []

    def word_vector(self, word: str) -> np.ndarray:
        """In the same space as texts and entities."""
        self._check_files()
        words = self.vocabulary.tokenizer.words(word)
        row = self.vocabulary.words.find(words[0] if len(words) == 1 else word)
        if row < 0:
            raise KeyError(f"the model has no word {word!r}; `encode` takes any text")
        return np.array(self.encoder.word_vectors[row])

    @property
    def entity_vectors(self) -> np.ndarray:
        """[entities, d], read-only."""
        self._check_files()
        return self.tables["targets"]

    def entity_row(self, name: str) -> int:
        """The row of a title in any spelling, an alias or redirect, an id or a URL. KeyError names near titles."""
        if (row := self._find(name)) is not None:
            return row
        key = self._names.key(name)
        near = self._names.within(key, min(len(key) // 3, 3))[0][:3] or self._names.starting(key, 3)
        near += self._nearest(self.encode([name]), 3)[0]
        titles = [repr(self.vocabulary.targets[row]) for row in dict.fromkeys(near)][:3]
        reason = "" if self.vocabulary.find_context(name) is None else " (it is linked to, but has no page)"
        raise KeyError(f"no entity {name!r}{reason}" + (f"; did you mean {' or '.join(titles)}?" if titles else ""))

    def entity(self, name: str) -> Entity:
        """Its title, id, URL and aliases."""
        return self.vocabulary.entity(self.entity_row(name))

    def entity_vector(self, name: str) -> np.ndarray:
        return np.array(self.entity_vectors[self.entity_row(name)])

    def similarity(self, first: str | np.ndarray, second: str | np.ndarray) -> float:
        """The cosine of two vectors, entities or texts. A string that names an entity stands for that entity."""
        left, right = (unit_rows(self._vector(side)) for side in (first, second))
        return float(left @ right)

    def search(
        self,
        text: str,
        k: int = 10,
        *,
        entities: Iterable[str] | None = None,
        linker: EntityLinker | None = None,
        names: bool = True,
        vectors_only: bool = False,
        folder: str | None = None,
        offset: int = 0,
    ) -> Results:
        """The `k` entities that best match a text, after the first `offset`.

        A model with a text index ranks by its pages' words, links and vectors together, and gives excerpts. Without
        one, or with `vectors_only`, the scores are cosines. With `names`, an entity that the text names comes first,
        scoring 1. `folder` keeps the pages whose path or URL lies in it.
        """
        bags = None if entities is None else [entities]
        options: dict[str, Any] = {"names": names, "vectors_only": vectors_only, "folder": folder, "offset": offset}
        results = self.search_many([text], k, entities=bags, linker=linker, **options)[0]
        if not results and not offset:
            log.warning(self.why_empty(text, results))
        return results

    def search_many(
        self,
        texts: Iterable[str],
        k: int = 10,
        *,
        entities: Iterable[Iterable[str]] | None = None,
        linker: EntityLinker | None = None,
        names: bool = True,
        vectors_only: bool = False,
        folder: str | None = None,
        offset: int = 0,
    ) -> list[Results]:
        """`search` for each text. With vectors alone, that is one pass over the entities."""
        require(k >= 1, "k", k, "1 or more")
        require(offset >= 0, "offset", offset, "0 or more")
        texts = [texts] if isinstance(texts, str) else list(texts)
        vectors, wanted = self.encode(texts, entities, linker), slice(offset, offset + k)
        allowed = None if folder is None else self._in_folder(folder)
        if vectors_only or not self.has_text:
            return self._search_vectors(texts, vectors, names, wanted, allowed)
        results = []
        for text, vector in zip(texts, vectors, strict=True):
            found = self._search_text(text, vector, names, wanted, allowed)
            if not found.total and (entities is not None or linker) and (vector != self.encode(text)).any():
                found = self._search_vectors([text], vector[None], names, wanted, allowed)[0]  # by its entities
            results.append(found)
        return results

    @property
    def has_text(self) -> bool:
        """Whether the model has a text index, and so excerpts and passages."""
        return bool(self.stored and self.stored.text)

    def passages(self, name: str) -> "list[Passage]":
        """An entity's whole page, as passages of about 350 characters with their sections."""
        row = self.entity_row(name)
        return self.text_index.passages(row)

    def search_vector(self, vector: np.ndarray, k: int = 10) -> Results:
        return Results(self._hits(self._nearest(self._vector(vector)[None], k)[0], k))

    def neighbours(self, name: str, k: int = 10) -> Results:
        """The entities nearest to an entity, without itself."""
        require(k >= 1, "k", k, "1 or more")
        row = self.entity_row(name)
        return Results(self._hits(_without(self._nearest(self.entity_vectors[row : row + 1], k + 1)[0], [row]), k))

    def complete(self, prefix: str, k: int = 10) -> list[str]:
        """The titles of entities with a name that begins with `prefix`, shortest first."""
        require(k >= 1, "k", k, "1 or more")
        self._check_files()
        return [self.vocabulary.targets[row] for row in self._names.starting(self._names.key(prefix), k)]

    def explain(self, text: str, name: str) -> list[tuple[str, float]]:
        """Each known word's share of the cosine of a text and an entity, largest first. The shares add up to it."""
        self._check_files()
        rows, weights = self.encoder.word_weights(text)
        parts = weights[:, None] * self.encoder.word_vectors[rows]
        shares = parts @ unit_rows(self.entity_vector(name)) / max(float(np.linalg.norm(parts.sum(0))), 1e-30)
        return [(self.vocabulary.words[int(rows[j])], float(shares[j])) for j in np.argsort(-shares, kind="stable")]

    def nearest_words(self, query: str | np.ndarray, k: int = 10) -> list[tuple[str, float]]:
        """The words nearest to a vector, an entity or a text, as `similarity` reads them."""
        require(k >= 1, "k", k, "1 or more")
        vector = self._vector(query)
        rows, scores = self._word_directions.nearest(vector[None], k)
        pairs = zip(rows[0].tolist(), scores[0].tolist(), strict=True)
        return [(self.vocabulary.words[row], score) for row, score in pairs if score]

    def why_empty(self, text: str, results: Results | None = None) -> str:
        """The reason why a search for `text` ranked nothing, given its `results`."""
        if results is not None and results.total is not None:
            listed = f" (unknown: {', '.join(results.unknown_words)})" if results.unknown_words else ""
            return f"nothing ranked: no page matches the query{listed}"
        if self.encoder.variant == "entity":
            return "nothing ranked: this model reads only entities, and got none that it knows; give it a linker"
        unknown = self.unknown_words(text)
        return "nothing ranked: the query has no known word" + (f" (unknown: {', '.join(unknown)})" if unknown else "")

    @cached_property
    def text_index(self) -> "TextIndex":
        if not (self.stored and self.stored.text):
            raise UserError(f"this model has no text index; add one: textent index {self.path or 'MODEL'} CORPUS")
        return self.stored.text.open_index()

    @cached_property
    def _in_folder(self) -> Callable[[str], np.ndarray]:
        from textent_dist.search.folders import rows_in_folder

        return lru_cache(16)(partial(rows_in_folder, self.vocabulary.target_entities))

    @cached_property
    def directions(self) -> Directions:
        return Directions(self.entity_vectors)

    @cached_property
    def postprocessing(self) -> PostProcessing:
        return postprocessing_of(self.tables, self.config)

    @cached_property
    def _word_directions(self) -> Directions:
        return Directions(self.encoder.word_vectors)

    @cached_property
    def _names(self) -> Names:
        return Names(index_names(self.vocabulary), self.vocabulary.tokenizer.flexible)

    def _check_files(self) -> None:
        """Call before reading the tables: a mapped file that was written over gives wrong answers, or SIGBUS."""
        if self.stored:
            self.stored.files.check_often()
            if self.stored.text:
                self.stored.text.files.check_often()

    def _find(self, name: str) -> int | None:
        self._check_files()
        if (row := self.vocabulary.find_target(name)) is not None:
            return row
        alike, _ = self._names.within(self._names.key(name), 0)
        rows = [row for row in alike if same_but_for_case(name, self.vocabulary.entity(row))]
        return rows[0] if len(rows) == 1 else None

    def _vector(self, query: str | np.ndarray) -> np.ndarray:
        self._check_files()
        if isinstance(query, str):
            return self.entity_vector(query) if query in self else self.encode(query)
        vector = np.asarray(query, np.float32)
        if vector.shape != (self.dim,) or not np.isfinite(vector).all():
            raise UserError(f"a vector must be {self.dim} finite numbers; this one has the shape {vector.shape}")
        return vector

    def _search_text(
        self, text: str, vector: np.ndarray, names: bool, wanted: slice, allowed: np.ndarray | None
    ) -> Results:
        from textent_dist.search.query import parse_query
        from textent_dist.search.searcher import search

        query = parse_query(self.text_index, text)
        corrected = " ".join([text, *query.corrections.values()])
        if query.corrections:
            vector = vector + self.encode(corrected) - self.encode(text)
        cosines = self.second_encoder.cosines(corrected) if self.second_encoder else None
        named = _allowed(self._named(text, query.misspelt), allowed) if names else []
        found = search(self.text_index, query, vector, self.entity_vectors, named, wanted, allowed, cosines)
        hits = self._hits(found.scores, len(found.scores), found.named, found.excerpts)
        return Results(hits, query.unknown_words, query.corrections, found.total)

    def _search_vectors(
        self, texts: list[str], vectors: np.ndarray, names: bool, wanted: slice, allowed: np.ndarray | None
    ) -> list[Results]:
        results = []
        for text, cosines in zip(texts, self._nearest(vectors, wanted.stop, allowed), strict=True):
            unknown = self.unknown_words(text)
            named = _allowed(self._named(text, misspelt=bool(unknown)), allowed) if names else []
            named.sort(key=lambda row: -cosines.get(row, -1))
            scores = dict.fromkeys(named, 1.0) | _without(cosines, named)
            results.append(Results(self._hits(scores, wanted.stop, named)[wanted.start :], unknown))
        return results

    def _named(self, text: str, misspelt: bool) -> list[int]:
        row = self.vocabulary.find_target(text) if text.strip() else None
        # A number is far more often a year than a page id.
        if row is not None and not (text.isdecimal() and self.vocabulary.entity(row).id == text):
            return [row]
        return self._names.match(text, misspelt)

    def _nearest(self, queries: np.ndarray, k: int, allowed: np.ndarray | None = None) -> list[dict[int, float]]:
        """Cosines by row, best first. A zero vector is near nothing."""
        require(k >= 1, "k", k, "1 or more")
        found: list[dict[int, float]] = [{} for _ in queries]
        if len(usable := np.flatnonzero(queries.any(1))):
            if allowed is None:
                all_rows, all_scores = (self._index or self.directions).nearest(queries[usable], k)
            else:
                all_rows, all_scores = nearest_among(self.entity_vectors, np.flatnonzero(allowed), queries[usable], k)
            for place, rows, scores in zip(usable, all_rows, all_scores, strict=True):
                found[place] = dict(zip(rows[rows >= 0].tolist(), scores.tolist(), strict=False))
        return found

    def _hits(
        self, scores: Mapping[int, float], k: int, named: Sequence[int] = (), excerpts: "Excerpts | None" = None
    ) -> list[Hit]:
        entities = self.vocabulary.target_entities
        return [
            Hit(entities.titles[row], score, row, row in named, entities, excerpts)
            for row, score in islice(scores.items(), min(k, len(scores)))
        ]


def load_without_text(folder: Path) -> TextEnt:
    """For replacing a model's text index, which may be damaged."""
    return TextEnt._of_stored(read_model(folder, with_text=False))


def _allowed(rows: list[int], allowed: np.ndarray | None) -> list[int]:
    return rows if allowed is None else [row for row in rows if allowed[row]]


def _without(scores: Mapping[int, float], rows: Sequence[int]) -> dict[int, float]:
    return {row: score for row, score in scores.items() if row not in rows}
