"""Entity vectors for documents that a model was not trained on."""

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.block import Block
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.model import TextEnt
from textent_dist.training.postprocessing import new_entity_vectors
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.sections import ModelConfig

NEIGHBOURS, NEIGHBOUR_WEIGHT, TOPIC_GAIN = 8, 0.6, 1.15


class Placer:
    """Reads blocks whose ids belong to `vocabulary`, which is not the model's."""

    def __init__(self, model: TextEnt, vocabulary: Vocabulary) -> None:
        self.model, known = model, model.vocabulary
        self.words = known.words.find_all(vocabulary.words)
        """The model's id of each word, or -1; and likewise `contexts`."""
        self.contexts = known.contexts.find_all(vocabulary.contexts)
        for context in np.flatnonzero(self.contexts < 0).tolist():
            found = known.find_context(vocabulary.contexts[context])
            self.contexts[context] = -1 if found is None else found

    def __call__(self, block: Block) -> np.ndarray:
        words, titles = self.words[block.words], self.words[block.title_words]
        before, starts = offsets_of(words >= 0, np.int32), block.word_offsets[owners(block.link_offsets)]
        translated = block._replace(
            words=words[words >= 0],
            word_offsets=before[block.word_offsets],
            link_contexts=np.append(self.contexts, np.int32(-1))[block.link_contexts],
            link_positions=before[starts + block.link_positions] - before[starts],
            title_words=titles[titles >= 0],
            title_offsets=offsets_of(titles >= 0, np.int32)[block.title_offsets],
        )
        model = self.model
        sections = ModelConfig(**model.config["model"]), FinishConfig(**model.config["finish"])
        return new_entity_vectors(translated, len(model.vocabulary.words), model.tables, *sections).astype(np.float32)


def steady_topics(model: TextEnt, placed: np.ndarray) -> np.ndarray:
    """An untrained page's topic is noisier than a trained one's. Leaning on its trained neighbours removes some of
    the noise, and a little more length makes up for the rest. The constants were chosen on Wikispeedia's dev split."""
    if "topic_axes" not in model.tables:
        return placed
    axes, steadied = np.pad(model.tables["topic_axes"], ((0, 1), (0, 0))), placed.copy()
    for run in row_chunks(len(placed)):
        own = placed[run] @ axes
        around = model.entity_vectors[model.directions.nearest(placed[run], NEIGHBOURS)[0]].mean(1) @ axes
        length = TOPIC_GAIN * np.linalg.norm(own, axis=1, keepdims=True)
        steadied[run] += (length * unit_rows(unit_rows(own) + NEIGHBOUR_WEIGHT * unit_rows(around)) - own) @ axes.T
    return steadied
