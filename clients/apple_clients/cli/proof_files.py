"""The receipts and the key that an auditor brings."""

from pathlib import Path

from typer import Option

from apple_clients.files import unreadable

Key = Option("--key", metavar="PUBLIC_KEY", help="What `apple receipt key` gives, or its file.")


def read_key(given: str) -> bytes:
    return given.encode() if "BEGIN PUBLIC KEY" in given else read_file(Path(given))


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
