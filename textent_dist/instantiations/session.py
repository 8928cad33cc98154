"""One person's pass over the candidates: which pair comes next, and what each answer settles."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from textent_dist.instantiations.annotations import Candidate, Decision, Journal
from textent_dist.instantiations.candidates import KINDS, Pairs, Span, Text, Window, batches
from textent_dist.instantiations.detector import Detector
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress

Answer = Literal["yes", "no", "no_to_rest", "set_is_no_mention", "item_is_no_mention", "undo"]


class Session:
    def __init__(self, texts: Iterable[Text], window: Window, journal: Journal, ranker: Detector | None) -> None:
        """With a `ranker` the likeliest pairs come first, and else they come in reading order."""
        self.journal = journal
        self._kinds: dict[Candidate, str] = {}
        self._texts: dict[str, tuple[str, list[Span]]] = {}
        self._by_phrase: dict[tuple[str, Span], list[Candidate]] = {}
        order: dict[Candidate, Any] = {}
        with Progress("Parsing", None, "texts") as progress:
            for batch in batches(texts):
                if ranker:
                    pairs, rows, scores = ranker.score(batch, window)
                else:
                    pairs = Pairs(batch, window)
                    rows, scores = np.arange(len(pairs)), np.zeros(len(pairs))
                for row, score in zip(rows.tolist(), scores.tolist(), strict=True):
                    pair = self._add(pairs, row)
                    order.setdefault(pair, (-score, len(self._texts), sorted(pair.sentences), pair.set, pair.item))
                progress.advance(len(batch))
        if not order:
            raise UserError("the texts have no candidate pairs; give longer texts, or add --same-sentence")
        self._queue = sorted(order, key=order.__getitem__)
        self._replay()

    def _add(self, pairs: Pairs, row: int) -> Candidate:
        whole, item = pairs.phrases[pairs.sets[row]], pairs.phrases[pairs.items[row]]
        text = pairs.texts[pairs.owners[pairs.sets[row]]]
        pair = Candidate(text.text, (whole.start, whole.end), (item.start, item.end), (whole.sentence, item.sentence))
        if text.text not in self._texts:
            self._texts[text.text] = text.title, whole.parse.sentence_spans()
        if pair not in self._kinds:
            self._kinds[pair] = KINDS[item.plural]
            for span in (pair.set, pair.item):
                self._by_phrase.setdefault((pair.text, span), []).append(pair)
        return pair

    def _replay(self) -> None:
        annotations = self.journal.annotations
        self._settled = annotations.answers().keys() & self._kinds.keys()
        self._settled.update(pair for phrase in annotations.non_mentions() for pair in self._by_phrase.get(phrase, ()))
        self._position = 0

    @property
    def current(self) -> Candidate | None:
        while self._position < len(self._queue) and self._queue[self._position] in self._settled:
            self._position += 1
        return self._queue[self._position] if self._position < len(self._queue) else None

    def answer(self, answer: Answer) -> None:
        pair = self.current
        if answer == "undo" and self.journal.annotations.decisions:
            self.journal.undo()
            self._replay()
        elif answer != "undo" and pair:
            decision = self._decide(pair, answer)
            self.journal.add(self._texts[pair.text][0], decision)
            self._settled.update(decision.pairs)

    def _decide(self, pair: Candidate, answer: Answer) -> Decision:
        if answer in ("yes", "no"):
            return Decision([pair], answer == "yes")
        if answer == "no_to_rest":
            beside = (other for other in self._by_phrase[pair.text, pair.set] if other.sentences == pair.sentences)
            return Decision([other for other in beside if other.set == pair.set and other not in self._settled], False)
        phrase = pair.set if answer == "set_is_no_mention" else pair.item
        return Decision(self._by_phrase[pair.text, phrase], False, phrase)

    def view(self) -> dict[str, Any]:
        """What the page shows. Text comes in pieces, since JavaScript counts offsets differently."""
        state = {"step": len(self.journal.annotations.decisions), "done": len(self._settled), "total": len(self._queue)}
        if not (pair := self.current):
            return state | {"pair": None}
        title, sentences = self._texts[pair.text]
        first, last = sorted(pair.sentences)
        # Later entries win where spans overlap.
        roles = [((sentences[max(first - 2, 0)][0], sentences[min(last + 1, len(sentences) - 1)][1]), "context")]
        roles += [(sentences[number], "sentence") for number in pair.sentences]
        roles += [(other.item, "waiting") for other in self._decide(pair, "no_to_rest").pairs]
        roles += sorted([(pair.set, "set"), (pair.item, "item")], key=lambda role: role[0][0] - role[0][1])
        edges = sorted({edge for span, _ in roles for edge in span})
        pieces = [
            (pair.text[start:end], next(role for span, role in reversed(roles) if span[0] <= start < span[1]))
            for start, end in pairwise(edges)
        ]
        phrases = {"set": pair.text[slice(*pair.set)], "item": pair.text[slice(*pair.item)]}
        return state | {"pair": {"title": title, "kind": self._kinds[pair], "pieces": pieces, **phrases}}
