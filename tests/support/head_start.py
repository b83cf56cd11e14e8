"""What is the same for every server of a test process is made once: its tables and its routes.

Each takes longer than most tests do. `apple serve`, where a test starts it, makes both.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from fastapi.routing import iter_route_contexts

from apple_server import serving
from apple_server.app import create_app
from apple_server.storage.database import Database
from apple_server.storage.places import DATABASE


def new_home(home):
    """With the migrations' empty tables. Its secret and all else come from its first start."""
    home.mkdir(mode=0o700, parents=True)
    if tables := migrated():
        (home / DATABASE).write_bytes(tables)
    return home


@cache
def migrated():
    with TemporaryDirectory() as folder:
        Database(path := Path(folder) / DATABASE).close()
        return path.read_bytes()


def shared_routes():
    """A route finds its registry through the request. State and middleware stay each server's."""
    router = create_app(None).router
    list(iter_route_contexts(router.routes))  # FastAPI prepares each on its first use

    def create(context):
        app = create_app(context)
        app.router = router
        return app

    return mock.patch.object(serving, "create_app", create)
