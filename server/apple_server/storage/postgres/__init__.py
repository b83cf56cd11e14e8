"""The metadata in PostgreSQL, which several machines can share. It needs the extra `postgres`."""
