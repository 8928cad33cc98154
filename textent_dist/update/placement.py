"""Entity vectors for documents that a model was not trained on."""

import numpy as np

from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.corpus.block import Block
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.model import TextEnt
from textent_dist.model.postprocessing_fit import document_directions
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.sections import ModelConfig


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
        """[documents, d]. A row is zero where the model knows nothing of the document."""
        model = self.model
        sections = ModelConfig(**model.config["model"]), FinishConfig(**model.config["finish"])
        documents = document_directions(self._translate(block), len(model.vocabulary.words), model.tables, *sections)
        return model.postprocessing.place(documents, model.entity_vectors).astype(np.float32)

    def _translate(self, block: Block) -> Block:
        """The block in the model's ids, without the words that the model lacks."""
        words, titles = self.words[block.words], self.words[block.title_words]
        known_before = offsets_of(words >= 0, np.int32)  # for each place in the block's words
        document_starts = block.word_offsets[owners(block.link_offsets)]  # for each link
        return block._replace(
            words=words[words >= 0],
            word_offsets=known_before[block.word_offsets],
            link_contexts=np.append(self.contexts, np.int32(-1))[block.link_contexts],
            link_positions=known_before[document_starts + block.link_positions] - known_before[document_starts],
            title_words=titles[titles >= 0],
            title_offsets=offsets_of(titles >= 0, np.int32)[block.title_offsets],
        )
