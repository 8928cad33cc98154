"""A pretrained sentence encoder beside a model, with a vector for the beginning of each of the model's pages.

The vectors are kept in the user's cache, each under a digest of its text. So after an update only the new and the
edited pages are encoded, and nothing that derives from private text enters the model's folder.
"""

import hashlib
import zipfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path

from textent_dist.arrays.strings import Strings
from textent_dist.io.cache_keys import cache_key
from textent_dist.io.outputs import claim, exclusive, writing
from textent_dist.model.pretrained import PretrainedFiles
from textent_dist.runtime.progress import Progress

TOKENS, TEXT_BYTES = 128, 1000
"""How much of a page or a query is read."""
PAGES_A_CHUNK, TEXTS_A_BATCH = 256, 8


class SentenceEncoder(PretrainedFiles):
    """A text's vector is the mean of its tokens' last states, at length 1."""

    option, extra, longest = "--second-encoder", "paraphrases", TOKENS
    example = "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self, source: str | Path) -> None:
        super().__init__(source)
        self.tokenizer.enable_truncation(TOKENS)
        self._network = self.load()
        self.dim: int = self._network.config.hidden_size
        # Loading may leave the weights mapped, and a server must not change with its files.
        for weights in self._network.parameters():
            weights.data = weights.data.clone()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """float32 [texts, dim]"""
        tokens = [torch.tensor(self._tokenize(text).ids) for text in texts]
        vectors, by_length = np.empty((len(texts), self.dim), np.float32), np.argsort(list(map(len, tokens)))
        for start in range(0, len(texts), TEXTS_A_BATCH):
            rows = by_length[start : start + TEXTS_A_BATCH]
            ids = torch.nn.utils.rnn.pad_sequence([tokens[row] for row in rows], batch_first=True, padding_value=-1)
            mask = ids >= 0  # [batch, tokens]
            with torch.inference_mode():
                states = self._network(input_ids=ids * mask, attention_mask=mask.long()).last_hidden_state
                vectors[rows] = torch.nn.functional.normalize((states * mask[..., None]).sum(1)).numpy()
        return vectors

    def knows_a_word(self, text: str) -> bool:
        """Whether a word of the text is one token. The encoder gives random letters a vector too, near some page."""
        tokens = self._tokenize(text)
        words = (tokens.word_to_tokens(word) for word in set(tokens.word_ids) - {None})
        whole = (tokens.tokens[start] for start, stop in words if stop - start == 1)
        return any(token.lstrip("▁Ġ").isalpha() for token in whole)  # those two signs stand for a space

    def _tokenize(self, text: str) -> Any:
        # The tokenizer refuses half of a surrogate pair, which a command line may hold.
        return self.tokenizer.encode(text[:TEXT_BYTES].encode(errors="replace").decode())


class SecondEncoder:
    """Read-only once it is made, so that threads can share one."""

    def __init__(self, source: str | Path, model_folder: Path | None, titles: Strings, texts: Strings) -> None:
        self.encoder, self._titles, self._texts = SentenceEncoder(source), titles, texts
        key = cache_key((str(model_folder), self.encoder.checksums, TOKENS))
        self.cache = user_cache_path("textent") / "second-encoder" / f"{key}.npz"
        self.vectors = np.empty((len(titles), self.encoder.dim), np.float32)
        """[pages, dim]"""
        self._is_done = np.zeros(len(titles), bool)
        if self._read_cache():
            return
        lock, activity = self.cache.with_suffix(".lock"), f"encoding the pages of {model_folder}"
        self.cache.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with exclusive(lock, activity, "MODEL"), claim(self.cache):
            try:
                self._encode_the_rest()
            finally:  # a run that Ctrl-C stops keeps what it has done
                with writing(self.cache) as partial:
                    np.savez(partial, digests=self._digests[self._is_done], vectors=self.vectors[self._is_done])

    def cosines(self, text: str) -> np.ndarray:
        """float32 [pages], all 0 for a text in which the encoder knows no word."""
        if not self.encoder.knows_a_word(text):
            return np.zeros(len(self.vectors), np.float32)
        # torch's threads still spin after encoding, and NumPy's would compete with them.
        return (torch.from_numpy(self.vectors) @ torch.from_numpy(self.encoder.encode([text])[0])).numpy()

    def _beginning(self, row: int) -> str:
        start, end = self._texts.offsets[row : row + 2].tolist()
        text = self._texts.blob[start : min(end, start + TEXT_BYTES)].tobytes().decode(errors="ignore")
        return f"{self._titles[row]}. {text}"

    @cached_property
    def _digests(self) -> np.ndarray:
        """uint64 [pages]"""
        beginnings = (self._beginning(row).encode(errors="replace") for row in range(len(self._titles)))
        return np.frombuffer(b"".join(hashlib.sha256(text).digest()[:8] for text in beginnings), np.uint64)

    def _read_cache(self) -> bool:
        """Take the vectors that it has. Returns whether it holds the present pages and no others."""
        try:
            with np.load(self.cache, allow_pickle=False) as stored:  # reading checks each array's CRC-32
                digests, vectors = stored["digests"], stored["vectors"]
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return False
        if np.array_equal(digests, self._digests):
            self.vectors = vectors
            return True
        _, rows, stored_rows = np.intersect1d(self._digests, digests, return_indices=True)
        self.vectors[rows], self._is_done[rows] = vectors[stored_rows], True
        return False

    def _encode_the_rest(self) -> None:
        missing = np.flatnonzero(~self._is_done)
        with Progress(f"Encoding {len(missing):,} pages for the second encoder", len(missing), "pages") as progress:
            for start in range(0, len(missing), PAGES_A_CHUNK):
                rows = missing[start : start + PAGES_A_CHUNK]
                self.vectors[rows] = self.encoder.encode([self._beginning(row) for row in rows.tolist()])
                self._is_done[rows] = True
                progress.advance(len(rows))
