"""Errors that a user can act on. Each message names the cause and the remedy."""


class AppleError(Exception):
    """The base of every error that is the user's to mend."""


class DataError(AppleError):
    """A file or a row is broken or ambiguous."""


class SchemaError(AppleError):
    """A schema contradicts itself, or the dataset that it is meant for."""


class RecipeError(AppleError):
    """A recipe does not fit its schema, or cannot be trained."""


class BackboneError(AppleError):
    """A backbone cannot be found or used, or is not the one that a recipe pins."""


class LimitError(DataError):
    """Something is past one of the limits in `apple.limits`."""
