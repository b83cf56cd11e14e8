"""Blobs in S3. It needs the extra `s3`. No message here holds the URL, which may hold a key."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from apple_server.errors import StoreError
from apple_server.storage.shelves import Listed

FORM = (
    "APPLE_BLOB_URL must look like s3://BUCKET/PREFIX?endpoint=URL&region=NAME, of which only the "
    "bucket is needed. A KEY:SECRET@ before the bucket must be percent-encoded."
)
FROM_THE_ENVIRONMENT = {
    "access_key_id": ("AWS_ACCESS_KEY_ID",),
    "secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
    "session_token": ("AWS_SESSION_TOKEN",),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
}
RETRIES: Any = {"max_retries": 5, "retry_timeout": timedelta(seconds=30)}
PATIENCE = timedelta(minutes=10)
"""For one request, which carries a whole blob."""


@dataclass(frozen=True)
class Bucket:
    """It has all that it needs, so a worker that is sent one can use it."""

    name: str
    prefix: str
    options: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def at(cls, url: str) -> "Bucket":
        try:
            parts = urlsplit(url)
        except ValueError:
            raise StoreError(FORM) from None
        options, name = dict(parse_qsl(parts.query)), parts.netloc.rpartition("@")[2]
        of_the_machine = options.pop("credentials", "") == "machine"
        if (
            parts.scheme != "s3"
            or not re.fullmatch(r"[\w.-]+", name)
            or "@" in parts.path + parts.query + parts.fragment
            or options.keys() - {"endpoint", "region"}
        ):
            raise StoreError(FORM)
        usual = {
            option: os.environ[variable]
            for option, variables in FROM_THE_ENVIRONMENT.items()
            for variable in reversed(variables)
            if os.environ.get(variable)
        }
        if parts.username and parts.password:
            usual.pop("session_token", None)
            options["access_key_id"] = unquote(parts.username)
            options["secret_access_key"] = unquote(parts.password)
        options = usual | options
        if not re.fullmatch(r"https?://[\w.:\[\]/-]+", options.get("endpoint", "https://usual")):
            raise StoreError("The endpoint of APPLE_BLOB_URL must look like https://HOST:PORT.")
        # With no keys, obstore asks a metadata service. That must be the operator's wish.
        if not (of_the_machine or {"access_key_id", "secret_access_key"} <= options.keys()):
            raise StoreError(
                f"There are no keys for s3://{name}. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or add ?credentials=machine to APPLE_BLOB_URL for the "
                "role of this machine or pod."
            )
        return cls(name, unquote(parts.path).strip("/"), tuple(options.items()))

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}".rstrip("/")

    def put(self, name: str, content: bytes) -> None:
        with self._using() as store:
            store.put(name, content)

    def get(self, name: str) -> bytes | None:
        with self._using() as store, suppress(FileNotFoundError):
            return store.get(name).bytes().to_bytes()
        return None

    def has(self, name: str) -> bool:
        with self._using() as store, suppress(FileNotFoundError):
            return bool(store.head(name))
        return False

    def delete(self, names: Sequence[str]) -> None:
        if names:
            with self._using() as store, suppress(FileNotFoundError):
                store.delete(list(names))

    def starting(self, start: str) -> Iterator[Listed]:
        """S3 lists in order, so this reads no further than the names that start so."""
        with self._using() as store:
            for page in store.list(start.rpartition("/")[0] or None, offset=start or None):
                for one in page:
                    if not one["path"].startswith(start):
                        return
                    yield Listed(one["path"], one["size"], one["last_modified"].timestamp())

    @contextmanager
    def _using(self) -> Iterator[S3Store]:
        try:
            yield _client(self, os.getpid())
        except (BaseError, OSError) as error:
            # What follows the first paragraph is the library's own state.
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            for option, value in self.options:
                if option not in ("endpoint", "region"):
                    cause = cause.replace(value, "…")
            raise OSError(None, f"{self} cannot be used: {cause[:400]}") from None


@lru_cache(8)
def _client(bucket: Bucket, _pid: int) -> S3Store:
    """One to a process, which keeps its connections."""
    options: Any = dict(bucket.options)
    return S3Store(
        bucket.name,
        prefix=bucket.prefix or None,
        config=options,
        client_options={
            "allow_http": options.get("endpoint", "").startswith("http://"),
            "timeout": PATIENCE,
        },
        retry_config=RETRIES,
    )
