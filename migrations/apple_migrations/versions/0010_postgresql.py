"""What PostgreSQL needs beyond the tables. It changes nothing in SQLite."""

from alembic import op

revision = "0010"
down_revision = "0009"

VEILED = {
    "source": ("name",),
    "site": ("name",),
    "block": ("classes",),
    "stage": ("digest", "started_from", "loss", "summary"),
    "version": ("parts", "baseline"),
}
PSEUDONYMS = {"record": ("id", "subject", "content"), "slice": ("key",), "stage": ("key",)}
WITHOUT_GAPS = ("erasure", "job", "backup")


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    # No earlier release ran on PostgreSQL, so these tables are empty.
    op.execute("CREATE DOMAIN veiled AS bytea")
    op.execute("CREATE TABLE veil (name bytea PRIMARY KEY)")
    for table, columns in VEILED.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE veiled USING NULL")
    # An entry of a B-tree ends at 2,704 bytes, and a name may be any cell of a table.
    for table in ("source", "site"):
        unique = f"uq_{table}_dataset_id_name"
        op.execute(f"ALTER TABLE {table} DROP CONSTRAINT {unique}")
        op.execute(f"CREATE UNIQUE INDEX {unique} ON {table} (dataset_id, sha256(name))")
        op.execute(f"CREATE INDEX ix_{table}_name ON {table} USING hash (name)")
    # The planner's statistics quote values, in a catalogue that no erasure can rewrite.
    for table, columns in PSEUDONYMS.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
    # A sequence skips numbers, and a restore counts on giving each erasure the one that it had.
    for table in WITHOUT_GAPS:
        op.execute(
            f"CREATE FUNCTION next_{table}() RETURNS bigint VOLATILE LANGUAGE sql "
            f"AS 'SELECT coalesce(max(id), 0) + 1 FROM {table}'"
        )
        op.execute(f"ALTER TABLE {table} ALTER id SET DEFAULT next_{table}()")
        op.execute(f"DROP SEQUENCE {table}_id_seq")
