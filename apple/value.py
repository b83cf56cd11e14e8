"""The base of the typed values that are stored or sent."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """Immutable, and strict about names so that a misspelt setting is never dropped in silence."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        # With any constraint, pydantic decodes each text, and so refuses a lone surrogate.
        str_min_length=0,
    )
