"""Text from a language model."""

from typing import Annotated

from pydantic import Field

from apple.api.base import Body
from apple.api.predictions import Answer
from apple.recipe import Seed
from apple.value import Value


class Sampling(Value):
    prompt: Annotated[str, Field(max_length=100_000)] = ""
    """The beginning of a document, which the sample continues."""
    length: Annotated[int, Field(ge=1, le=5_000)] = 300
    """In characters."""
    temperature: Annotated[float, Field(ge=0)] = 1.0
    """Below 1 the likely grows likelier, and 0 always takes the likeliest."""
    seed: Seed | None = None
    """By default a new one."""


class Sample(Body):
    text: str
    """Without the prompt. Where a document ends, a blank line and another document follow."""
    seed: int
    """Gives this text again."""


class Sampled(Sample, Answer):
    pass
