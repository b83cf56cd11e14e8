"""Exports to ONNX."""

from typing import Literal

from apple.api.base import Body

Form = Literal["onnx", "onnx-int8"]


class Exported(Body):
    """The result of an export's job."""

    model: str
    version: int
    form: Form
    labels: list[str]
    """Those whose shards it holds: the ones that the caller is cleared for."""
    bytes: int | None
    """The file's size, once it is built."""


class Export(Exported):
    status: Literal["building", "ready", "failed"]
    job: int
    error: str | None
