"""Holding a successor to its predecessor's score."""

from sqlmodel import Session

from apple.api.predictions import Scores
from apple_server.audit.log import record
from apple_server.datasets.scores import has_evaluation_set, headline
from apple_server.storage.tables import SYSTEM, Dataset, Model, Version


def compare(session: Session, revoked: Version, successor: Version, scores: Scores | None) -> None:
    """The alert leaves the old figure out, since that came from the forgotten data."""
    model = session.get_one(Model, revoked.model_id)
    old, new = (f"{model.name}:{version.number}" for version in (revoked, successor))
    figure, margin = headline(scores) if scores else None, None
    if scores and figure is not None and revoked.baseline is not None:
        if revoked.baseline - figure <= (margin := model.alert_margin):
            return
        metric = "R²" if scores.accuracy is None else "accuracy"
        successor.alert = f"The {metric} of {new} is more than {margin:g} below that of {old}."
        if scores.bits_per_character is not None:
            successor.alert = f"{new} needs over {margin:g} bits per character more than {old}."
    elif revoked.baseline is not None or has_evaluation_set(session, model.dataset_id):
        # Silence would pass for "no worse", and tainted stages may not be read to score them now.
        successor.alert = (
            f"{new} could not be compared with {old}, since they were not both scored on one "
            "evaluation set. It may be worse, so check its scores."
        )
    else:
        return
    names = {"model": model.name, "version": successor.number, "predecessor": revoked.number}
    dataset = session.get_one(Dataset, model.dataset_id).name
    record(session, SYSTEM, "version.alert", **names, dataset=dataset, margin=margin)
