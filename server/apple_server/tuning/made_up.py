"""Files of made-up records, to rehearse on."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np


def _table(rows: int, times: int = 1) -> bytes:
    """So many times six numbers, and ten categories of growing variety."""
    random = np.random.default_rng(0)
    columns: dict[str, list[object]] = {}
    for at in range(6 * times):
        columns[f"n{at}"] = random.integers(10 ** (at % 6 + 1), size=rows).tolist()
    for at in range(10 * times):
        columns[f"c{at}"] = [f"kind {n}" for n in random.integers(2 + (at % 10) ** 2, size=rows)]
    lines = (",".join(map(str, row)) for row in (columns, *zip(*columns.values(), strict=True)))
    return "\n".join(lines).encode()


def _images(rows: int) -> bytes:
    """Ink on a fifth of a small sheet."""
    random, file = np.random.default_rng(0), io.BytesIO()
    images_NHW = np.zeros((rows, 28, 28), np.uint8)
    images_NHW[:, 6:22, 9:19] = random.integers(256, size=(rows, 16, 10), dtype=np.uint8)
    np.savez(file, images=images_NHW, labels=np.arange(rows) % 10)
    return file.getvalue()


def _text(rows: int) -> bytes:
    """Paragraphs of thirty short words."""
    letters_NWL = np.random.default_rng(0).integers(97, 123, size=(rows, 30, 4), dtype=np.uint8)
    return b"\n\n".join(b" ".join(map(bytes, words_WL)) for words_WL in letters_NWL)


FILES: dict[str, tuple[str, Callable[[int], bytes], str]] = {
    "table": ("made.csv", _table, '{"target": "c0"}'),
    "wide table": ("made.csv", partial(_table, times=3), '{"target": "c0"}'),
    "image": ("made.npz", _images, "{}"),
    "text": ("made.txt", _text, '{"kind": "text", "split": "paragraphs"}'),
}
"""For each kind a file's name, its content with so many records, and the options that read it."""
