"""A real PostgreSQL and a real S3 server (SeaweedFS) on loopback. `.ci/services` installs them."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from xml.etree import ElementTree

import httpx
import psycopg

from tests.support.registry import PLAIN_HTTP

PASSWORD, KEY, SECRET = "database-password-Xk3", "test-key", "bucket-secret-Vq9"
BUCKET = "registries"
# PostgreSQL refuses to run as root.
UNPRIVILEGED = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


def program(name):
    prefix = os.environ.get("APPLE_TEST_SERVICES")
    assert prefix, "Run these tests by `make test-cluster`, or set APPLE_TEST_SERVICES."
    return str(Path(prefix) / "bin" / name)


def free_ports(count):
    return [_reserved_port() for _ in range(count)]


def _reserved_port():
    """It is left in TIME_WAIT, so that for a minute it goes only to a server that names it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(address := listener.getsockname()),
    ):
        listener.accept()[0].close()
    return address[1]


@contextmanager
def _running(command, folder, is_up, stop, **options):
    with (folder / "server.log").open("ab") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, **options)
    try:
        deadline = time.monotonic() + 120
        while not is_up():
            alive = process.poll() is None and time.monotonic() < deadline
            assert alive, (folder / "server.log").read_text()[-3000:]
            time.sleep(0.1)
        yield
    finally:
        process.send_signal(stop)
        process.wait()


@dataclass(frozen=True)
class PostgresServer:
    folder: Path
    """Its data, its WAL and its log."""
    port: int

    def url(self, database, user="apple"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database, "postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def dump(self, database):
        command = [program("pg_dump"), self.url(database)]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def is_up(self):
        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")


@contextmanager
def postgres_server():
    """The registry's role is no superuser, and the default collation is not that of bytes."""
    with TemporaryDirectory(prefix="apple-postgres-") as name:
        server = PostgresServer(folder := Path(name), *free_ports(1))
        (folder / "password").write_text(PASSWORD)
        if UNPRIVILEGED:
            shutil.chown(folder, "nobody")
        making = "-D data -U postgres -A scram-sha-256 --pwfile password --no-sync -E UTF8"
        collation = "--locale C --locale-provider icu --icu-locale en"
        command = [program("initdb"), *making.split(), *collation.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **UNPRIVILEGED)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": server.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "timezone": "Asia/Kathmandu",
            "wal_keep_size": "1GB",  # as an archive would
        }
        command = [program("postgres"), "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]
        with _running(command, folder, server.is_up, signal.SIGQUIT, **UNPRIVILEGED):
            server.execute(f"CREATE ROLE apple LOGIN PASSWORD '{PASSWORD}'")
            yield server


@dataclass(frozen=True)
class S3Server:
    """It has one bucket, which keeps every version. Anyone may read it, so that tests can."""

    port: int

    def url(self, prefix, secret=SECRET):
        where = f"endpoint=http://127.0.0.1:{self.port}&region=us-east-1"
        return f"s3://{KEY}:{secret}@{BUCKET}/{prefix}?{where}"

    def request(self, method, path="", **request):
        url = f"http://127.0.0.1:{self.port}/{BUCKET}{path}"
        return httpx.request(method, url, timeout=30, **PLAIN_HTTP, **request)

    def versions(self, prefix):
        """The content of every version of every object, deleted or not, by name and version."""
        query = {"versions": "", "prefix": f"{prefix}/", "max-keys": 1000}
        listing = ElementTree.fromstring(self.request("GET", params=query).raise_for_status().text)
        assert listing.findtext("{*}IsTruncated") == "false"
        found = {}
        for one in listing.findall("{*}Version"):
            name, version = one.findtext("{*}Key"), one.findtext("{*}VersionId")
            answer = self.request("GET", f"/{name}", params={"versionId": version})
            found[name, version] = answer.raise_for_status().content
        return found

    def is_up(self):
        versioned = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
        with suppress(httpx.TransportError):
            self.request("PUT")
            return (
                self.request("PUT", "?versioning", content=versioned).is_success
                and self.request("PUT", "/first", content=b"first").is_success
            )


@contextmanager
def s3_server():
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    identities = [
        {"name": "apple", "credentials": keys, "actions": ["Read", "Write", "List"]},
        {"name": "anonymous", "actions": ["Admin"]},
    ]
    with NamedTemporaryFile("w", suffix=".json") as config:
        print(json.dumps({"identities": identities}), file=config, flush=True)
        with seaweed(["server", "-s3", f"-s3.config={config.name}"], S3Server.is_up) as server:
            yield server


@contextmanager
def seaweed(arguments, is_up, **environment):
    """Whatever the arguments say, it keeps to free ports on loopback and a folder of its own."""
    parts = "s3", "master", "volume", "filer"
    ports = iter(free_ports(2 * len(parts)))
    flags = {f"{part}.{kind}": next(ports) for part in parts for kind in ("port", "port.grpc")}
    server = S3Server(flags["s3.port"])
    with TemporaryDirectory(prefix="apple-s3-") as name:
        folder = Path(name)
        flags |= {
            "ip": "127.0.0.1",
            "dir": folder,
            "s3.ip.bind": "127.0.0.1",
            "s3.port.iceberg": 0,
            "s3.localSocket": folder / "s3.sock",
            "filer.localSocket": folder / "filer.sock",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 64,
            "volume.minFreeSpace": 0,
        }
        command = [program("weed"), *arguments, *(f"-{k}={v}" for k, v in flags.items())]
        variables = os.environ | environment
        with _running(command, folder, lambda: is_up(server), signal.SIGKILL, env=variables):
            yield server
        for part in parts:  # no flag moves these
            Path(f"/tmp/seaweedfs-{part}-grpc-{flags[f'{part}.port.grpc']}.sock").unlink(True)


@dataclass(frozen=True)
class Stores:
    """A database and a prefix for one registry."""

    postgres: PostgresServer
    s3: S3Server
    name: str

    @classmethod
    def new(cls, postgres, s3):
        name = f"registry_{secrets.token_hex(4)}"
        postgres.execute(f"CREATE DATABASE {name} OWNER apple STRATEGY file_copy")
        return cls(postgres, s3, name)

    @property
    def variables(self):
        return {
            "APPLE_DATABASE_URL": self.postgres.url(self.name),
            "APPLE_BLOB_URL": self.s3.url(self.name),
        }

    def execute(self, statement):
        return self.postgres.execute(statement, self.name)

    def cut_connections(self):
        self.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'apple'"
        )

    def drop(self):
        self.postgres.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
