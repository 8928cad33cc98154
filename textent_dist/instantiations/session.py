"""One person's pass over the candidates: which pair comes next, and what each answer saves."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from textent_dist.arrays.ragged import equal_runs
from textent_dist.instantiations.annotations import Candidate, Decision, Mention, PairKey
from textent_dist.instantiations.candidates import KINDS, Pairs, Span, Text, Window, batches
from textent_dist.instantiations.copies import text_digest
from textent_dist.instantiations.detector import Detector
from textent_dist.instantiations.journal import Journal
from textent_dist.io.cache_keys import cache_key
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress, log

Answer = Literal["yes", "no", "no_to_rest", "set_is_no_mention", "item_is_no_mention", "undo"]


class NeedsConfirmation(UserError):
    """An answer would turn earlier answers from Yes to No."""

    def __init__(self, pairs: list[str]) -> None:
        super().__init__(f"this would change {len(pairs)} earlier Yes to No")
        self.pairs = pairs
        """Each in words."""


class _ShownText(NamedTuple):
    title: str
    digest: int
    sentences: list[Span]


class Session:
    def __init__(self, texts: Iterable[Text], window: Window, journal: Journal, ranker: Detector | None) -> None:
        """With a `ranker` the likeliest pairs come first, and else they come in reading order."""
        self.journal = journal
        self._texts: dict[str, _ShownText] = {}
        self._kinds: dict[PairKey, str] = {}
        self._pairs_of: dict[Mention, list[Candidate]] = {}
        ranks: dict[Candidate, Any] = {}
        with Progress("Parsing", None, "texts") as progress:
            for batch in batches(texts):
                for pair, score in self._add_texts(batch, window, ranker):
                    ranks[pair] = -score, len(self._texts), sorted(pair.sentences), pair.set, pair.item
                progress.advance(len(batch))
        if not ranks:
            raise UserError("the texts have no candidate pairs; give longer texts, or add --same-sentence")
        self._queue = sorted(ranks, key=ranks.__getitem__)
        self._reopened: Candidate | None = None
        """The pair of the last undo, which is asked again before the queue goes on."""
        self._load_answers()
        if others := len(journal.annotations.decisions) - len(self._undoable):
            log.info(f"{journal.path} also holds {others:,} answers about other texts or pairs, which stay as they are")

    def _add_texts(
        self, texts: list[Text], window: Window, ranker: Detector | None
    ) -> Iterator[tuple[Candidate, float]]:
        """Yield the pairs with their scores. Offsets index the journal's copy of a text, if it has one."""
        if ranker:
            pairs, rows, scores = ranker.score(texts, window)
        else:
            pairs = Pairs(texts, window)
            rows, scores = np.arange(len(pairs)), np.zeros(len(pairs))
        text_ids = pairs.text_ids[pairs.sets[rows]]
        for first, after in equal_runs(text_ids):
            given = texts[text_ids[first]]
            text, mapped = self.journal.annotations.copies.find(given.text)
            if text in self._texts:
                continue
            assert given.parse is not None
            sentences = list(map(mapped, given.parse.sentence_spans()))
            self._texts[text] = _ShownText(given.title, text_digest(text), sentences)
            for row, score in zip(rows[first:after].tolist(), scores[first:after].tolist(), strict=True):
                whole, item = pairs.phrases[pairs.sets[row]], pairs.phrases[pairs.items[row]]
                spans = mapped((whole.start, whole.end)), mapped((item.start, item.end))
                pair = Candidate(text, *spans, (whole.sentence, item.sentence))
                if pair.key not in self._kinds:
                    self._kinds[pair.key] = KINDS[item.plural]
                    for span in spans:
                        self._pairs_of.setdefault((text, span), []).append(pair)
                    yield pair, score

    def _load_answers(self) -> None:
        annotations = self.journal.annotations
        # A phrase that is no mention also rules out the pairs that a wider --distance has added since.
        ruled_out = (pair for phrase in annotations.non_mentions() for pair in self._pairs_of.get(phrase, ()))
        self._answers = {pair.key: False for pair in ruled_out}
        self._answers |= {pair.key: yes for pair, yes in annotations.answers().items() if pair.key in self._kinds}
        self._undoable = [each for each in annotations.decisions if each.pairs[0].key in self._kinds]
        self._position = 0

    @property
    def current(self) -> Candidate | None:
        """The pair to ask about; None when all are judged."""
        if self._reopened and self._reopened.key not in self._answers:
            return self._reopened
        while self._position < len(self._queue) and self._queue[self._position].key in self._answers:
            self._position += 1
        return self._queue[self._position] if self._position < len(self._queue) else None

    def answer(self, answer: Answer, view_id: str, confirmed: bool = False) -> str:
        """Save an answer to the view with this id, and say in words what was saved or undone."""
        if view_id != self._view_id():
            raise UserError("this page was out of date, after a restart or an answer in another window")
        if answer == "undo":
            return self._undo()
        if not (pair := self.current):
            raise UserError("every pair is judged")
        decision = self._decide(pair, answer)
        reversed_pairs = [other for other in decision.pairs if self._answers.get(other.key)]
        if reversed_pairs and not confirmed:
            raise NeedsConfirmation(list(map(_describe_pair, reversed_pairs)))
        self.journal.add(self._texts[pair.text].title, decision)
        self._answers |= {other.key: decision.yes for other in decision.pairs}
        self._undoable.append(decision)
        changed = f"; {len(reversed_pairs)} changed from Yes" if reversed_pairs else ""
        return f"Saved: {self._describe(decision)}{changed}"

    def _undo(self) -> str:
        """Only answers about this session's own pairs can be undone."""
        if not self._undoable:
            raise UserError("these texts have no answer to undo")
        decision = self._undoable[-1]
        self.journal.undo(decision)
        self._load_answers()
        asked = decision.pairs[0]
        self._reopened = next(pair for pair in self._pairs_of[asked.text, asked.set] if pair.key == asked.key)
        return f"Undone: {self._describe(decision)}"

    def _decide(self, pair: Candidate, answer: Answer) -> Decision:
        if answer in ("yes", "no"):
            return Decision([pair], answer == "yes")
        if answer == "no_to_rest":
            return Decision([pair, *self._rest_of_sentence(pair)], False)
        phrase = pair.set if answer == "set_is_no_mention" else pair.item
        others = [other for other in self._pairs_of[pair.text, phrase] if other != pair]
        return Decision([pair, *others], False, phrase)

    def _rest_of_sentence(self, pair: Candidate) -> list[Candidate]:
        """The other unjudged pairs of this set whose items are in the same sentence as this item."""
        return [
            other
            for other in self._pairs_of[pair.text, pair.set]
            if (other.set, other.sentences) == (pair.set, pair.sentences)
            and other != pair
            and other.key not in self._answers
        ]

    def _view_id(self) -> str:
        """Names all that a key would act on: the pair, the rest of its sentence, and the answer to undo."""
        pair = self.current
        asked = [pair, *self._rest_of_sentence(pair)] if pair else []
        last = self._undoable[-1] if self._undoable else Decision([], False)

        def names(pairs: list[Candidate]) -> list[tuple[int, Span, Span]]:
            return [(self._texts[each.text].digest, each.set, each.item) for each in pairs]

        return cache_key((names(asked), names(last.pairs), last.yes, len(self._undoable)))

    def view(self) -> dict[str, Any]:
        """What the page shows. An answer must bring its `id` back."""
        pair = self.current
        return {
            "id": self._view_id(),
            "done": len(self._answers),
            "total": len(self._queue),
            "last": self._describe(self._undoable[-1]) if self._undoable else None,
            "pair": self._show(pair) if pair else None,
        }

    def _show(self, pair: Candidate) -> dict[str, Any]:
        return {
            "title": self._texts[pair.text].title,
            "kind": self._kinds[pair.key],
            "set": _words(pair.text, pair.set),
            "item": _words(pair.text, pair.item),
            "pieces": self._pieces(pair),
        }

    def _pieces(self, pair: Candidate) -> list[tuple[str, str]]:
        """The passage around a pair, as strings with their roles. JavaScript would count offsets differently."""
        sentences = self._texts[pair.text].sentences
        first = max(min(pair.sentences) - 2, 0)
        last = min(max(pair.sentences) + 1, len(sentences) - 1)
        # Later entries win where spans overlap, so the shorter of the two phrases comes last.
        roles = [((sentences[first][0], sentences[last][1]), "context")]
        roles += [(sentences[number], "sentence") for number in pair.sentences]
        roles += [(other.item, "waiting") for other in self._rest_of_sentence(pair)]
        roles += sorted([(pair.set, "set"), (pair.item, "item")], key=lambda role: role[0][0] - role[0][1])

        def role_at(offset: int) -> str:
            return next((role for (start, end), role in reversed(roles) if start <= offset < end), "context")

        edges = sorted({edge for span, _ in roles for edge in span})
        return [(pair.text[start:end], role_at(start)) for start, end in pairwise(edges)]

    def _describe(self, decision: Decision) -> str:
        pair, count = decision.pairs[0], len(decision.pairs)
        if decision.not_a_mention:
            pairs = "its pair" if count == 1 else f"its {count} pairs"
            said = f"“{_words(pair.text, decision.not_a_mention)}” is not a mention, so No for {pairs}"
        else:
            more = f", and for {count - 1} more in that sentence" if count > 1 else ""
            said = f"{'Yes' if decision.yes else 'No'} for {_describe_pair(pair)}{more}"
        return f"{said} ({self._texts[pair.text].title})"


def _describe_pair(pair: Candidate) -> str:
    return f"“{_words(pair.text, pair.item)}” among “{_words(pair.text, pair.set)}”"


def _words(text: str, span: Span) -> str:
    return " ".join(text[slice(*span)].split())
