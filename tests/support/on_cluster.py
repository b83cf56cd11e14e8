"""`pytest --on-cluster`: each home that a test opens in its own process gets PostgreSQL and S3.

A test that reaches into the home's `registry.db` or `blobs`, or copies a home, cannot pass so.
"""

from contextlib import contextmanager
from unittest import mock

from pydantic import SecretStr

from apple_server import serving, settings
from apple_server.storage.places import blobs_of
from tests.support import head_start, residue
from tests.support.registry import Registry
from tests.support.services import Stores


@contextmanager
def homes_on(postgres, s3):
    stores, load = {}, settings.load_settings

    def load_settings(home=None):
        loaded = load(home)
        if loaded.home not in stores:
            stores[loaded.home] = Stores.new(postgres, s3)
        loaded.database_url, loaded.blob_url = map(
            SecretStr, stores[loaded.home].variables.values()
        )
        return loaded

    with (
        mock.patch.object(settings, "load_settings", load_settings),
        mock.patch.object(serving, "load_settings", load_settings),
        mock.patch.object(head_start, "migrated", bytes),
        mock.patch.object(residue, "blobs_of", lambda home: blobs_of(load_settings(home))),
        mock.patch.object(Registry, "execute", lambda self, sql: stores[self.home].execute(sql)),
    ):
        try:
            yield
        finally:
            for one in stores.values():
                one.drop()
