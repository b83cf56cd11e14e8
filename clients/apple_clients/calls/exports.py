"""Exports to ONNX."""

from pathlib import Path

from apple.api.exports import Export, Form
from apple.errors import AppleError
from apple_clients.calls.base import pace
from apple_clients.calls.jobs import JobCalls
from apple_clients.files import StrPath, written_whole
from apple_clients.routes import version_route


class ExportCalls(JobCalls):
    def start_export(self, ref: str, int8: bool = False) -> Export:
        form: Form = "onnx-int8" if int8 else "onnx"
        return self._api.call("POST", version_route(ref, "exports", form), Export)

    def export(self, ref: str, path: StrPath, int8: bool = False) -> Export:
        """Writes the shards that the token is cleared for as one ONNX file."""
        with written_whole(Path(path).expanduser()) as file:
            export = self.start_export(ref, int8)
            # By number, so that the file is the version described even if the alias moves.
            pinned = version_route(f"{export.model}:{export.version}", "exports", export.form)
            while export.status == "building":
                export = self._api.call("GET", pinned, Export, wait=pace(None))
            if export.status == "failed":
                raise AppleError(f"{export.model}:{export.version} is not exported. {export.error}")
            file.writelines(self._api.chunks(f"{pinned}/file"))
        return export
