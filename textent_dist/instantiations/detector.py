"""Finding instantiations in texts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from textent_dist.instantiations.candidates import KINDS, Pairs, Text, Window, batches
from textent_dist.instantiations.classifier import Classifier
from textent_dist.instantiations.encoder.adapter import EncoderAdapter, blend_scores, tuned_model
from textent_dist.instantiations.features import extract, require_sources
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.metrics import Thresholds
from textent_dist.instantiations.phrases import Phrase
from textent_dist.instantiations.resources import Resources
from textent_dist.instantiations.trees import CONTEXT
from textent_dist.instantiations.wordnet import find_wordnet
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import require

if TYPE_CHECKING:
    from textent_dist.instantiations.encoder.model import PairModel

DEFAULT = Path(__file__).with_name("default")


class Mention(NamedTuple):
    start: int
    """Offset in code points."""
    end: int
    """Exclusive."""
    text: str


class Instantiation(NamedTuple):
    kind: str
    """`member` or `subset`."""
    score: float
    """An estimate of the chance that the training corpus would mark this pair."""
    set: Mention
    item: Mention

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"score": round(self.score, 4), "set": self.set._asdict(), "item": self.item._asdict()}


@dataclass(frozen=True)
class Detector:
    classifier: Classifier
    resources: Resources

    @classmethod
    def load(cls, path: str | Path | None = None, resources: Resources | None = None) -> Self:
        """The detector that ships, or one from `textent instantiations train` with the resources it was given."""
        detector = cls(Classifier.load(Path(path or DEFAULT)), resources or Resources())
        require_sources(detector.classifier.sources, detector.resources)
        find_wordnet()
        adapter, given = detector.classifier.encoder, detector.resources.encoder
        if adapter and given:
            adapter.check(detector.resources.loaded_encoder)
        elif given:
            raise UserError(f"{path} was trained without an encoder; leave out --encoder, or train with it")
        elif adapter and path:
            log.info(f"{path} runs without its encoder; for better scores, give --encoder {adapter.name}")
        return detector

    def __getstate__(self) -> dict[str, Any]:
        return {"classifier": self.classifier, "resources": self.resources}

    @property
    def _adapter(self) -> EncoderAdapter | None:
        return self.classifier.encoder if self.resources.encoder else None

    @property
    def thresholds(self) -> Thresholds:
        return (self._adapter or self.classifier).thresholds

    @cached_property
    def _encoder(self) -> "PairModel | None":
        return tuned_model(self.resources.loaded_encoder, self._adapter.weights) if self._adapter else None

    def detect(
        self, text: str, *, threshold: float | None = None, distance: int = 1, same_sentence: bool = False
    ) -> list[Instantiation]:
        """In text order. Without a threshold, each kind has the one that training set for the best F1."""
        return next(self.detect_all([Text("the text", text)], Window.of(distance, same_sentence), threshold))[1]

    def detect_all(
        self,
        texts: Iterable[Text],
        window: Window = Window(),  # noqa: B008
        threshold: float | None = None,
        workers: Workers = Workers(1),  # noqa: B008
    ) -> Iterator[tuple[Text, list[Instantiation]]]:
        """Each text with its pairs, lazily and in order."""
        require(threshold is None or 0 <= threshold <= 1, "--threshold", threshold, "a score from 0 to 1")
        thresholds = [self.thresholds[kind]["natural"] if threshold is None else threshold for kind in KINDS]
        for found in map_partitions(_detect, batches(texts), shared=(self, window, thresholds), workers=workers):
            yield from found

    def score(self, texts: list[Text], window: Window) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """The candidates, which of them lie in the window, and the scores of those."""
        pairs = Pairs(texts, window | CONTEXT)
        rows = np.flatnonzero(window.holds(pairs.distance))
        if not len(rows):
            return pairs, rows, np.zeros(0)
        return pairs, rows, self.score_rows(extract(pairs, self.classifier.sources, self.resources), rows)

    def score_rows(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """The probability of each of these pairs, blended with the encoder's if there is one."""
        scores = self.classifier.scores(table, rows)
        if self._encoder is None:
            return scores
        return blend_scores(scores, self._encoder.scores(table.passages, table.sets[rows], table.items[rows]))


def _detect(job: tuple[Detector, Window, list[float]], texts: list[Text]) -> list[tuple[Text, list[Instantiation]]]:
    detector, window, thresholds = job
    pairs, rows, scores = detector.score(texts, window)
    kept = scores >= np.array(thresholds)[pairs.kinds[rows]]
    found: list[list[Instantiation]] = [[] for _ in texts]
    for row, score in zip(rows[kept], scores[kept].tolist(), strict=True):
        text_id = pairs.text_ids[pairs.sets[row]]
        whole = _mention(texts[text_id], pairs.phrases[pairs.sets[row]])
        item = _mention(texts[text_id], pairs.phrases[pairs.items[row]])
        found[text_id].append(Instantiation(KINDS[pairs.kinds[row]], score, whole, item))
    return [(Text(text.title, text.text), each) for text, each in zip(texts, found, strict=True)]


def _mention(text: Text, phrase: Phrase) -> Mention:
    return Mention(phrase.start, phrase.end, text.text[phrase.start : phrase.end])


def mark_up(text: str, found: Iterable[Instantiation]) -> str:
    """`[several countries]{set 1}` and `[the UK]{member of 1: 0.62}`."""
    numbers: dict[Mention, int] = {}
    notes: dict[Mention, list[str]] = {}
    for pair in found:
        if pair.set not in numbers:
            numbers[pair.set] = len(numbers) + 1
            notes.setdefault(pair.set, []).insert(0, f"set {len(numbers)}")
        notes.setdefault(pair.item, []).append(f"{pair.kind} of {numbers[pair.set]}: {pair.score:.2f}")
    # At one offset, phrases close before others open, and inner ones close first.
    marks = [(mention.start, 1, "[") for mention in notes]
    marks += [(mention.end, -mention.start, f"]{{{'; '.join(note)}}}") for mention, note in notes.items()]
    pieces, done = [], 0
    for position, _, mark in sorted(marks):
        pieces += [text[done:position], mark]
        done = position
    return "".join(pieces) + text[done:]
