"""How deeply JSON is nested, found without parsing it."""

from itertools import accumulate

from apple.limits import Limits

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_OTHERS = bytes(set(range(256)) - set(b'[]{}"'))


def check_nesting(content: bytes, place: str, limits: Limits) -> None:
    if content.count(b"[") + content.count(b"{") > limits.json_depth:
        what = f"{place}: the JSON is nested too deeply"
        limits.check("json_depth", depth_of(content), what, "Flatten it")


def depth_of(content: bytes) -> int:
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _OTHERS)
    # Most strings hold no bracket, and go at once. Of the pieces left, every other is in quotes.
    unquoted = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(memoryview(unquoted).cast("b")), default=0)
