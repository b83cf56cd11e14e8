import asyncio
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from apple.api.predictions import Evaluation, Prediction, Predictions, Rows
from apple.data.options import ReadOptions
from apple.data.reading import read_objects
from apple.models.ensemble import Ensemble
from apple_server.errors import UnavailableError
from apple_server.predictions.service import Result, Served, answer
from apple_server.tasks.answering import evaluate_files, predict_files, predictions_for
from apple_server.web.dependencies import CrewDep, SettingsDep, StoreDep
from apple_server.web.uploads import is_upload, parse_json, receive_upload, upload_body

router = APIRouter(prefix="/models/{model}/versions/{version}", tags=["predictions"])


@router.get("/weights", response_class=Response)
def download(model: str, version: str, store: StoreDep) -> Response:
    """One safetensors file with all that prediction needs."""
    served, content = answer(store, model, version, Ensemble.to_bytes, whole=True)
    name = quote(f"{model}-{served.version}.safetensors")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Apple-Version": str(served.version),
    }
    return Response(content, media_type="application/octet-stream", headers=headers)


@router.post("/predict", openapi_extra=upload_body(ReadOptions, or_json=Rows))
async def predict(
    model: str,
    version: str,
    request: Request,
    store: StoreDep,
    crew: CrewDep,
    settings: SettingsDep,
) -> Predictions:
    """For rows in JSON, or for files."""
    ask = partial(_patiently, store, settings, model, version)
    if is_upload(request):
        async with receive_upload(request, store, ReadOptions) as (files, options):
            served, (predictions, notes) = await ask(
                lambda shards: crew.readers.call(partial(predict_files, shards, files, options))
            )
    else:
        rows = parse_json(Rows, await request.body())
        served, (predictions, notes) = await ask(partial(_predict_rows, rows))
    return Predictions(**served.about(), predictions=predictions, notes=notes)


@router.post("/evaluate", openapi_extra=upload_body(ReadOptions))
async def evaluate(
    model: str,
    version: str,
    request: Request,
    store: StoreDep,
    crew: CrewDep,
    settings: SettingsDep,
) -> Evaluation:
    """Scores the version on labelled files. Neither the files nor the scores are kept."""
    async with receive_upload(request, store, ReadOptions) as (files, options):
        served, (scores, notes) = await _patiently(
            store,
            settings,
            model,
            version,
            lambda shards: crew.readers.call(partial(evaluate_files, shards, files, options)),
        )
    return Evaluation(**served.about(), **dict(scores), notes=notes)


def _predict_rows(rows: Rows, ensemble: Ensemble) -> tuple[list[Prediction], list[str]]:
    table = read_objects(rows.rows, ensemble.schema, rows.options)
    return predictions_for(ensemble, table), []


async def _patiently(
    store: StoreDep,
    settings: SettingsDep,
    model: str,
    version: str,
    compute: Callable[[Ensemble], Result],
) -> tuple[Served, Result]:
    """Holds the request while the model has nothing clean, since that is usually brief."""
    deadline = time.monotonic() + settings.hold_seconds
    while True:
        try:
            return await run_in_threadpool(answer, store, model, version, compute)
        except UnavailableError:
            if time.monotonic() >= deadline:
                raise
            await asyncio.sleep(0.05)
