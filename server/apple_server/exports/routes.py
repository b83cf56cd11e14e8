from typing import Annotated

from fastapi import APIRouter, Depends, Response

from apple.api.exports import Export, Form
from apple_server.exports.service import ExportView
from apple_server.web.access import Anyone
from apple_server.web.dependencies import StoreDep
from apple_server.web.downloads import attachment
from apple_server.web.waiting import Wait, until

router = APIRouter(prefix="/models/{model}/versions/{version}/exports/{form}", tags=["exports"])

SUFFIXES: dict[Form, str] = {"onnx": "onnx", "onnx-int8": "int8.onnx"}


async def _view(
    model: str, version: str, form: Form, store: StoreDep, caller: Anyone
) -> ExportView:
    return ExportView(store, caller, model, version, form)


ViewDep = Annotated[ExportView, Depends(_view)]


@router.post("", status_code=202)
def request_export(view: ViewDep) -> Export:
    """Builds it from the shards that the caller is cleared for, unless it is there already."""
    return view.request()


@router.get("")
async def get_export(view: ViewDep, wait: Wait = 0) -> Export:
    return await until(view.store, view.describe, lambda found: found.status != "building", wait)


@router.get("/file", response_class=Response)
def download_export(view: ViewDep) -> Response:
    """One ONNX graph for the shards and their vote."""
    target, content = view.download()
    return attachment(content, view.model, target.version.number, SUFFIXES[view.form])
