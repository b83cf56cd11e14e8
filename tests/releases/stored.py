"""A stored release: an archive of a home and its backup, with `facts.json` on what held then."""

import os
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from apple_server.workers.crew import Crew

FOLDER = Path(__file__).parent
ARCHIVES = sorted(FOLDER.glob("*.tar.xz"))


@contextmanager
def crew_beside(folder):
    """Workers that find the release's module and backbone, as does this process."""
    with pytest.MonkeyPatch.context() as patch, closing(Crew(1)) as crew:
        patch.setenv("APPLE_BACKBONES", str(folder / "backbones"))
        patch.setenv("PYTHONPATH", str(folder / "modules"), prepend=os.pathsep)
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        patch.syspath_prepend(folder / "modules")
        yield crew


def answers(registry, model, question):
    """A model of documents gives its likeliest text, and any other its probabilities."""
    if question is None:
        return registry.sample(model, "the ", length=8, temperature=0).text
    predictions = registry.predict(model, question).predictions
    return [share for one in predictions for _, share in sorted(one.probabilities.items())]
