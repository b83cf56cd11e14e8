"""The migrations: the only way that the metadata tables come to exist, or change."""

from pathlib import Path

from sqlalchemy import Engine, inspect, text

FOLDER = Path(__file__).parent


def upgrade(reader: Engine, writer: Engine) -> None:
    """Brings a database up to this release in one transaction, so a failure changes nothing."""
    known = sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))
    with reader.connect() as connection:
        stamped = inspect(connection).has_table("alembic_version")
        found = connection.scalar(text("SELECT * FROM alembic_version")) if stamped else None
    if found == known[-1]:
        return
    if found is not None and found not in known:
        raise LookupError(
            f"a newer release of APPLE wrote it (format {found}; this one reads up to "
            f"{known[-1]}). Upgrade APPLE."
        )

    # Imported late, since every command on a folder passes here and few have anything to do.
    from alembic import command
    from alembic.config import Config

    with writer.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
