import operator
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from apple.api.predictions import Evaluation, Prediction, Predictions, Rows
from apple.api.samples import Sampled, Sampling
from apple.data.options import ReadOptions
from apple.data.reading import read_objects
from apple.models.ensemble import Ensemble
from apple_server.errors import UnavailableError
from apple_server.predictions.service import Result, Served, View
from apple_server.settings import Settings
from apple_server.tasks.answering import evaluate_files, predict_files, write_sample
from apple_server.web.access import Anyone
from apple_server.web.dependencies import CrewDep, SettingsDep, StoreDep
from apple_server.web.downloads import attachment
from apple_server.web.uploads import is_upload, parse_json, receive_upload, upload_body
from apple_server.web.waiting import OTHER_PROCESSES_SECONDS, until

router = APIRouter(prefix="/models/{model}/versions/{version}", tags=["predictions"])


async def _view(model: str, version: str, store: StoreDep, caller: Anyone) -> View:
    return View(store, caller, model, version)


ViewDep = Annotated[View, Depends(_view)]
ForSuccessor = Annotated[
    float,
    Query(ge=0, le=60, description="Seconds to wait for a successor, rather than answer degraded."),
]


@router.get("/weights", response_class=Response)
def download(view: ViewDep) -> Response:
    """One safetensors file with all that prediction needs."""
    served, content = view.download()
    return attachment(content, view.model, served.version.number, "safetensors")


@router.get("/scores")
def get_scores(view: ViewDep) -> Evaluation:
    """On the dataset's evaluation set."""
    return view.scores()


@router.post("/predict", openapi_extra=upload_body(ReadOptions, or_json=Rows))
async def predict(
    view: ViewDep, request: Request, crew: CrewDep, settings: SettingsDep, wait: ForSuccessor = 0
) -> Predictions:
    """For rows in JSON, or for files."""
    ask = partial(_patiently, replace(view, for_worker=is_upload(request)), settings, wait=wait)
    if is_upload(request):
        async with receive_upload(request, view.store, ReadOptions) as (files, options):
            served, (predictions, notes) = await ask(
                lambda shards: crew.readers.call(partial(predict_files, shards, files, options))
            )
    else:
        rows = parse_json(Rows, await request.body())
        served, (predictions, notes) = await ask(
            partial(_predict_rows, rows), turn=request.app.state.turns.take
        )
    return Predictions(**served.about(), predictions=predictions, notes=notes)


@router.post("/evaluate", openapi_extra=upload_body(ReadOptions))
async def evaluate(
    view: ViewDep, request: Request, crew: CrewDep, settings: SettingsDep
) -> Evaluation:
    """Scores the version on labelled files. Neither the files nor the scores are kept."""
    async with receive_upload(request, view.store, ReadOptions) as (files, options):
        served, (scores, notes) = await _patiently(
            replace(view, for_worker=True),
            settings,
            lambda shards: crew.readers.call(partial(evaluate_files, shards, files, options)),
        )
    return Evaluation(**served.about(), **dict(scores), notes=notes)


@router.post("/sample")
async def sample(view: ViewDep, body: Sampling, crew: CrewDep, settings: SettingsDep) -> Sampled:
    """Text from a model of documents. Neither the prompt nor the text is kept."""
    served, written = await _patiently(
        view, settings, lambda shards: crew.readers.call(partial(write_sample, shards, body))
    )
    return Sampled(**served.about(), **dict(written), notes=[])


def _predict_rows(rows: Rows, ensemble: Ensemble) -> tuple[list[Prediction], list[str]]:
    table = read_objects(rows.rows, ensemble.schema, rows.options)
    return ensemble.predictions(table), []


async def _patiently(
    view: View,
    settings: Settings,
    compute: Callable[[Ensemble], Result],
    wait: float = 0,
    turn: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
) -> tuple[Served, Result]:
    """Holds the request while the model has nothing clean, since that is usually brief."""
    if wait:
        with view.store.precedence.claim():
            await until(view.store, view.awaits_successor, operator.not_, wait)
            return await _patiently(view, settings, compute, turn=turn)
    deadline = time.monotonic() + settings.hold_seconds
    while True:
        heard = view.store.news.count
        try:
            async with turn():
                return await run_in_threadpool(view.answer, compute)
        except UnavailableError:
            if time.monotonic() >= deadline:
                raise
            await view.store.news.after(heard, OTHER_PROCESSES_SECONDS)
