"""Schemas and recipes from JSON or TOML files."""

import json
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from apple.errors import DataError
from apple_clients.errors import Shape, faults
from apple_clients.files import unreadable


def read_document(path: Path, shape: type[Shape], key: str) -> Shape:
    """The file holds the value itself, or holds it under `key`, as the output of --json does."""
    document = _parse(path)
    if isinstance(document, dict) and isinstance(document.get(key), dict):
        document = document[key]
    try:
        return shape.model_validate(document)
    except ValidationError as error:
        raise DataError(f"{path} is not a valid {key}.\n{faults(error)}") from None


def _parse(path: Path) -> Any:
    try:
        content = path.expanduser().read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        # PowerShell's `>` writes UTF-16, and Notepad a byte order mark.
        source = content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise DataError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    is_json = path.suffix.lower() == ".json" or source.lstrip().startswith("{")
    try:
        return json.loads(source) if is_json else tomllib.loads(source)
    except ValueError as error:
        raise DataError(f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}.") from None
