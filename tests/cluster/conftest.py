"""`make test-cluster` runs these. It installs the servers, and says where in the variable."""

import os
from contextlib import contextmanager

import pytest

from tests.support.backups import quick_backups
from tests.support.cluster import Cluster

collect_ignore_glob = [] if os.environ.get("APPLE_TEST_SERVICES") else ["*"]


@pytest.fixture(scope="session")
def new_cluster(postgres, s3, crew, tmp_path_factory):
    from tests.support.services import Stores

    @contextmanager
    def new():
        stores = Stores.new(postgres, s3)
        with quick_backups(crew), Cluster(stores, tmp_path_factory.mktemp("cluster"), crew) as made:
            yield made
        stores.drop()

    return new


@pytest.fixture
def cluster(new_cluster):
    with new_cluster() as made:
        yield made
