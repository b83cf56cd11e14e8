"""What someone with the registry's folder and all its keys could still read."""

import pyarrow as pa

from apple.models.checkpoint import Checkpoint
from apple_server.errors import StoreError
from apple_server.storage.blobs import Blobs, Sealed


def blobs_of(home):
    return Blobs(home / "blobs")


def open_blobs(home, folder=None):
    """Every blob in the folder that a key in the home decrypts, whatever the database says."""
    blobs = Blobs(folder) if folder else blobs_of(home)
    keys = {path.name: path.read_bytes() for path in (home / "keys").rglob("*") if path.is_file()}
    opened = {}
    for name in blobs.sizes():
        for key in [keys[name]] if name in keys else keys.values():
            try:
                opened[name] = blobs.open(Sealed(name, key))
            except (StoreError, ValueError):
                continue
    return opened


def checkpoint_digests(blobs):
    return {Checkpoint.from_bytes(blob).digest() for blob in blobs.values() if blob[8:9] == b"{"}


def places_of(text, home, blobs_folder=None):
    """The files and the decrypted blobs that hold it."""
    contents = {str(path): path.read_bytes() for path in home.rglob("*") if path.is_file()}
    for name, blob in open_blobs(home, blobs_folder).items():
        # Rows are compressed, which would hide them from a search.
        rows = (
            pa.ipc.open_stream(pa.input_stream(memoryview(blob), "zstd")).read_all().to_pydict()
            if _is_arrow(blob)
            else ""
        )
        contents[f"blob {name}"] = blob + repr(rows).encode()
    forms = [text.encode(encoding) for encoding in ("utf-8", "utf-16-le")]
    return [name for name, content in contents.items() if any(form in content for form in forms)]


def _is_arrow(blob):
    return blob.startswith(b"\x28\xb5\x2f\xfd")  # zstd
