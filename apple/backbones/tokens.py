"""From a text to the tokens of a backbone's own vocabulary."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.backbones.files import Files
from apple.data.rows import TEXT

PADDING = -1
MOST_TOKENS = 256
_MOST_CHARACTERS = 64 * MOST_TOKENS


class Tokens:
    def __init__(self, files: Files) -> None:
        from tokenizers import Tokenizer

        self.most = min(MOST_TOKENS, files.config.fields.get("max_position_embeddings", 512))
        self._tokenizer = Tokenizer.from_str(files.preparation.decode())
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self.most)
        # Some tokenizers remember the words that they have split, and those come from records.
        if resize := getattr(self._tokenizer.model, "_resize_cache", None):
            resize(0)
        if self._tokenizer.get_vocab_size() > files.config.fields["vocab_size"]:
            raise ValueError("the tokenizer has more tokens than the network")

    def __deepcopy__(self, memo: object) -> "Tokens":
        """It never changes, so the copies of a network share it."""
        return self

    def of(self, rows: pa.Table) -> list[NDArray[np.int32]]:
        """The start of each text, and never no token at all."""
        texts = ((text or "")[:_MOST_CHARACTERS] for text in rows[TEXT].to_pylist())
        return [np.array(self._tokenizer.encode(text).ids or [0], np.int32) for text in texts]

    def padded(self, tokens_L: NDArray[np.int32]) -> NDArray[np.int32]:
        """To one of a few lengths, by its own length alone."""
        length = min(max(16, 1 << (len(tokens_L) - 1).bit_length()), self.most)
        return np.pad(tokens_L, (0, length - len(tokens_L)), constant_values=PADDING)
