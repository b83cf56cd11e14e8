"""The registry's advisory locks, each a pair of numbers."""

from apple_server.storage.postgres.connections import Link

_OURS = int.from_bytes(b"APPL")
WRITING, READING, PRESENT, ARRIVING, REWRITING = ((_OURS, number) for number in range(5))


def holders(link: Link, lock: tuple[int, int]) -> set[str]:
    """Their transactions. Every role may see these, where `pg_stat_activity` hides another's."""
    held = link.execute(
        "SELECT virtualtransaction FROM pg_locks WHERE locktype = 'advisory' AND granted "
        "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
        "AND (classid, objid, objsubid) = (%s, %s, 2)",
        lock,
    )
    return {transaction for (transaction,) in held}
