"""How much may be brought at once. Each limit is a variable that starts with APPLE_MAX_.

They are checked where things come in, and never on what is stored: lowering one must not keep a
registry from opening, predicting or forgetting.
"""

import math
import os
from collections.abc import Sequence
from functools import cache
from typing import Annotated

from pydantic import ByteSize, Field, ValidationError

from apple.errors import AppleError, LimitError
from apple.value import Value

MIB, GIB = 1 << 20, 1 << 30
LARGEST_IMAGE = 1 << 27
"""In values. Pillow decodes none that is much larger."""

TOO_LARGE = {
    "upload_bytes": ("The upload is too large", "Compress it, send it in parts"),
    "body_bytes": ("The request is too large", "Send it in parts, send rows as a file"),
}

Size = Annotated[ByteSize, Field(gt=0)]
Count = Annotated[int, Field(gt=0, lt=2**62)]


class Limits(Value):
    upload_bytes: Size = ByteSize(16 * GIB)
    """Of all the files of one request, as they are sent."""
    upload_files: Count = 2_000_000
    """Of one request, with those inside its zips."""
    body_bytes: Size = ByteSize(256 * MIB)
    """Of a request that is no upload."""
    options_bytes: Size = ByteSize(16 * MIB)
    """Of an upload's part `options`, which may hold a schema."""
    unpacked_bytes: Size = ByteSize(64 * GIB)
    """Of all that one upload unpacks to."""
    unpacked_ratio: Count = 500
    """How many times its own size an upload may unpack to, once that is over 256 MiB."""
    loaded_bytes: Size = ByteSize(4 * GIB)
    """Of what is unpacked into memory whole: a workbook, an .npz, a JSON array, a Parquet batch."""
    record_characters: Count = 1 << 24
    """Of a document, or of a line of a table."""
    columns: Count = 100_000
    image_values: Annotated[int, Field(gt=0, le=LARGEST_IMAGE)] = 1 << 26
    """Height times width times channels."""
    json_depth: Annotated[int, Field(ge=8, le=200)] = 64
    """Of arrays and objects, one inside another."""
    recipe_bytes: Size = ByteSize(4 * MIB)
    """Of a recipe, as JSON."""
    model_weights: Count = 2_000_000_000
    """Of all the shards that a recipe asks for under one label."""
    requests_per_second: Count = 5_000
    """For each token, in each process that serves the API."""
    bad_tokens_per_second: Count = 50
    """Requests with no valid token, from each address."""

    def check(self, limit: str, found: int, what: str, remedy: str) -> None:
        if found > getattr(self, limit):
            raise LimitError(self.refusal(limit, what, remedy))

    def check_columns(self, place: str, count: int) -> None:
        what = f"{place}: there are {count:,} columns"
        self.check("columns", count, what, "Leave some out")

    def check_image(self, place: str, shape: Sequence[int]) -> None:
        what = f"{place}: an image of {' x '.join(map(str, shape))} has too many pixel values"
        self.check("image_values", math.prod(shape), what, "Scale the images down")

    def refusal(self, limit: str, what: str, remedy: str) -> str:
        most = self.spelt(limit)
        return f"{what}, and the limit is {most}. {remedy}, or raise {variable(limit)}."

    def spelt(self, limit: str) -> str:
        most = getattr(self, limit)
        return spelt_size(most) if isinstance(most, ByteSize) else f"{most:,}"


def variable(limit: str) -> str:
    return f"APPLE_MAX_{limit.upper()}"


def spelt_size(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ").replace(".0 ", " ")


@cache
def limits() -> Limits:
    """Those of this process. A file takes them along to the worker that reads it."""
    given = {name: os.environ.get(variable(name)) for name in Limits.model_fields}
    try:
        return Limits.model_validate({name: text for name, text in given.items() if text})
    except ValidationError as error:
        faults = (f"{variable(str(e['loc'][0]))}: {e['msg']}." for e in error.errors())
        raise AppleError("\n".join(faults)) from None
