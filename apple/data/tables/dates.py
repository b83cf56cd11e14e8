"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/2024 2:05 PM and 31 Jan 2024."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from apple.data.options import DateOrder

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
_FORMS = [
    re.compile(day + _CLOCK, re.ASCII | re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4}|\d\d)",
        rf"(?P<day>\d\d?)\.?[- ]{_MONTH}[- ](?P<year>\d{{4}}|\d\d)",
        rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]


def is_date(text: str) -> bool:
    """Whether the text is a date, or would be one if its year had a century."""
    return bool(readings(text, century="20"))


def readings(text: str, century: str = "") -> dict[DateOrder, datetime]:
    """The text's moment under each order of day and month that makes it a date."""
    text = " ".join(text.split())
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return {}
    parts = match.groupdict("")
    parts["year"] = (century + parts["year"])[-4:]
    if len(parts["year"]) < 4:
        return {}
    first, second = parts.get("first"), parts.get("second")
    orders: dict[DateOrder, tuple[str, str]] = (
        {"dmy": (first, second), "mdy": (second, first)}
        if first and second
        else {"dmy": (parts["day"], parts["month"]), "mdy": (parts["day"], parts["month"])}
    )
    moments: dict[DateOrder, datetime] = {}
    for order, (day, month) in orders.items():
        with suppress(ValueError, OverflowError):
            moments[order] = _moment(parts, int(day), _MONTHS.get(month.lower()) or int(month))
    return moments


def _moment(parts: dict[str, str], day: int, month: int) -> datetime:
    """In UTC where the text names a zone, else as it is written."""
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    zone = parts["zone"].upper().replace("UTC", "Z")
    moment = datetime.fromisoformat(
        f"{parts['year']}-{month:02}-{day:02}T{hour:02}{parts['rest']}{zone}"
    )
    return moment.astimezone(UTC).replace(tzinfo=None) if zone else moment
