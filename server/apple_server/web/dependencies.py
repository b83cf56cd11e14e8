"""What a route can ask for."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from pydantic import Field

from apple.api.base import Device as DeviceChoice
from apple.recipe import Device
from apple_server.fleet.line import Line
from apple_server.listening import Endpoint
from apple_server.settings import Settings
from apple_server.storage.store import Store
from apple_server.workers.crew import Crew

Embedding = Callable[[Path, Crew], AbstractContextManager[Endpoint]]


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    crew: Crew
    line: Line
    owner_token: str | None
    """An admin's token that exists in this process alone, for whoever opened the folder."""
    embedded: Embedding
    """Serves another folder from this process."""

    def device(self, choice: DeviceChoice) -> Device:
        """A service that takes no jobs cannot know. Whoever takes this one uses what it has."""
        if self.settings.jobs:
            return self.crew.device(choice)
        return "cpu" if choice == "cpu" else "cuda"


def context(request: Request) -> Context:
    found: Context = request.app.state.context
    return found


# These are async only so that FastAPI does not send each of them to a thread.
async def _settings(request: Request) -> Settings:
    return context(request).settings


async def _store(request: Request) -> Store:
    return context(request).store


async def _crew(request: Request) -> Crew:
    return context(request).crew


async def _context(request: Request) -> Context:
    return context(request)


ContextDep = Annotated[Context, Depends(_context)]
SettingsDep = Annotated[Settings, Depends(_settings)]
StoreDep = Annotated[Store, Depends(_store)]
CrewDep = Annotated[Crew, Depends(_crew)]
Serial = Annotated[int, Field(ge=1, lt=2**63)]
