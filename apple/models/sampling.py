"""Writing text, a byte at a time, from the mean of the shards' probabilities."""

import secrets
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from apple.api.samples import Sample, Sampling
from apple.data.cells import in_one_form
from apple.errors import RecipeError
from apple.models.architecture import architecture
from apple.models.documents import BOUNDARY, SYMBOLS, Generative
from apple.models.ensemble import Ensemble
from apple.streams import Stream

BETWEEN_DOCUMENTS = "\n\n"

_FIRST = np.r_[0x00:0x80, 0xC2:0xF5, BOUNDARY]
_LATER: NDArray[np.int64] = np.r_[0x80:0xC0]
# After these, UTF-8 rules out overlong forms, surrogates, and what lies beyond Unicode.
_AFTER: dict[bytes, NDArray[np.int64]] = {
    b"": _FIRST,
    b"\xe0": np.r_[0xA0:0xC0],
    b"\xed": np.r_[0x80:0xA0],
    b"\xf0": np.r_[0x90:0xC0],
    b"\xf4": np.r_[0x80:0x90],
}

Reader = Callable[[bytearray], NDArray[np.float64]]


def sample(ensemble: Ensemble, asked: Sampling) -> Sample:
    schema = ensemble.schema
    if schema.task != "generate":
        raise RecipeError(
            f"This model was trained to {schema.task}, so it writes no text; `apple predict` "
            "gives its answers. Samples come from a model of documents, which `apple add` reads "
            "with --kind text and no --target."
        )
    model = architecture(ensemble.recipe, schema)
    assert isinstance(model, Generative)
    voters = list(zip(map(model.reader, ensemble.shards), ensemble.shares, strict=True))

    def together(so_far: bytearray) -> NDArray[np.float64]:
        return sum((read(so_far) * share for read, share in voters), np.zeros(SYMBOLS))

    seed = secrets.randbits(32) if asked.seed is None else asked.seed
    written = characters(together, asked.prompt, asked.temperature, Stream("sample", seed))
    return Sample(text="".join(islice(written, asked.length)), seed=seed)


def characters(read: Reader, prompt: str, temperature: float, stream: Stream) -> Iterator[str]:
    """Without end. Only a byte that keeps the text valid UTF-8 is ever drawn."""
    so_far, begun = bytearray([BOUNDARY, *in_one_form(prompt).encode()]), b""
    while True:
        allowed_A = _AFTER.get(begun, _LATER)
        byte = int(allowed_A[_draw(read(so_far)[allowed_A], temperature, stream)])
        if byte == BOUNDARY:
            so_far = bytearray([BOUNDARY])
            yield from BETWEEN_DOCUMENTS
            continue
        so_far.append(byte)
        begun += bytes([byte])
        if character := begun.decode(errors="ignore"):
            begun = b""
            yield character


def _draw(chances_A: NDArray[np.float64], temperature: float, stream: Stream) -> int:
    if not temperature or not chances_A.any():
        return int(chances_A.argmax())
    bounds_A = np.cumsum((chances_A / chances_A.max()) ** (1 / temperature))
    unit = stream.bits(1, 52)[0] * 2.0**-52
    return int(np.searchsorted(bounds_A, unit * bounds_A[-1], "right"))
