"""The registry's time. With a database server it is that server's, so that all machines agree."""

from datetime import UTC, datetime, timedelta

TOLERANCE = timedelta(seconds=0.2)

_offset = timedelta()


def now() -> datetime:
    return datetime.now(UTC) + _offset


def follow(asked: datetime, told: datetime) -> None:
    """`told` is the server's answer to a question that was put at `asked`, by this clock.

    Only an answer that the time in between cannot explain moves the clock, so it does not jitter.
    """
    global _offset
    answered = now()
    if not asked - TOLERANCE <= told <= answered + TOLERANCE:
        _offset += told - (asked + (answered - asked) / 2)
