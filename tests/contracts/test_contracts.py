"""Programs written against a release keep working, and the guard of that can fail."""

import json
from typing import Annotated, Literal

import pytest
import typer
from fastapi import FastAPI
from pydantic import Field, create_model

from tests.contracts import surfaces
from tests.contracts.breaks import breaks
from tests.contracts.refresh import refresh, stored


@pytest.mark.parametrize("name", surfaces.SURFACES)
def test_nothing_in_the_snapshot_is_broken(name):
    assert breaks(stored(name), surfaces.SURFACES[name]()) == []


def assert_finds(found, expected):
    assert expected in "\n".join(found) if expected else found == []


ASKED = {
    "name": (str, ...),
    "shards": (int, Field(4, le=100)),
    "arch": (Literal["a", "b"] | None, None),
}
GIVEN = {"ids": (list[int], ...), "status": (Literal["done", "failed"], ...)}


def api(asked=(), given=(), path="/train", status_code=202, query=int):
    def shape(name, fields):
        return create_model(name, **{key: field for key, field in fields.items() if field})

    def train(body: shape("Asked", ASKED | dict(asked)), wait: query = 0) -> shape(
        "Given", GIVEN | dict(given)
    ): ...

    app = FastAPI()
    app.post(path, status_code=status_code, operation_id="train")(train)
    return app.openapi()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"asked": {"seed": (int, 0), "name": (str | int, "x")}}, None),
        ({"asked": {"shards": (float, Field(4, le=200)), "arch": (str | None, None)}}, None),
        ({"given": {"more": (str, ...), "status": (Literal["done", "failed", "new"], ...)}}, None),
        ({"path": "/fit"}, "POST /train: is gone"),
        ({"status_code": 200}, "202: is gone"),
        ({"query": bool}, "query wait: its type has changed"),
        ({"asked": {"shards": None, "parts": (int, 4)}}, ".shards: is gone"),
        ({"asked": {"seed": (int, ...)}}, ".seed: is newly required"),
        ({"asked": {"shards": (int, Field(4, le=99))}}, ".shards: takes less, by its maximum"),
        ({"asked": {"shards": (int, Field(5, le=100))}}, ".shards: its default has changed"),
        ({"asked": {"name": (str, Field(pattern="a"))}}, ".name: takes less, by its pattern"),
        ({"asked": {"arch": (Literal["a"] | None, None)}}, ".arch: takes fewer values"),
        ({"asked": {"arch": (Literal["a", "b"], None)}}, ".arch: its type has changed"),
        ({"given": {"ids": None}}, ".ids: is gone"),
        ({"given": {"ids": (list[int], [])}}, ".ids: may be absent"),
        ({"given": {"ids": (list[str], ...)}}, ".ids[]: its type has changed"),
        ({"given": {"ids": (list[int] | None, ...)}}, ".ids: its type has changed"),
        ({"given": {"status": (Literal["ended", "failed"], ...)}}, "never gives 'done'"),
    ],
)
def test_the_guard_of_the_api(change, expected):
    assert_finds(breaks(api(), api(**change)), expected)


def defined(signature):
    names = {"__name__": "tests", "Annotated": Annotated, "Option": typer.Option}
    exec(f"def {signature}: ...", names)
    return names[signature.partition("(")[0]]


@pytest.mark.parametrize(
    ("signature", "expected"),
    [
        ("add(a: str | bytes, b: float = 1, c=0, *, wait=True, more=0) -> list[int]", None),
        ("put(a: str, b: int = 1, *, wait=True) -> list[int]", "Client.add(): is gone"),
        ("add(name: str, b: int = 1, *, wait=True) -> list[int]", "a: is gone"),
        ("add(a: str, b: int = 1) -> list[int]", "wait: is gone"),
        ("add(a: str, c=0, b: int = 1, *, wait=True) -> list[int]", "b: 'position' has changed"),
        ("add(a: str, *, b: int = 1, wait=True) -> list[int]", "b: 'position' has changed"),
        ("add(a: str, /, b: int = 1, *, wait=True) -> list[int]", "a: 'by name' has changed"),
        ("add(a: str, b: int = 1, *, wait=True, c) -> list[int]", "c: is newly required"),
        ("add(a: str, b: int = 1, *, wait=False) -> list[int]", "wait: its default has changed"),
        ("add(a: int, b: int = 1, *, wait=True) -> list[int]", "a: its type has changed"),
        ("add(a: str, b: int = 1, *, wait=True) -> list[str]", "result[0]: its type has changed"),
    ],
)
def test_the_guard_of_the_sdk(signature, expected):
    def sdk(signature):
        method = defined(signature)
        client = type("Client", (), {"__module__": "tests", method.__name__: method})
        return dict(surfaces.python_entries("Client", client))

    old = sdk("add(a: str, b: int = 1, *, wait=True) -> list[int]")
    assert_finds(breaks(old, sdk(signature)), expected)


@pytest.mark.parametrize(
    ("signature", "expected"),
    [
        ("add(renamed: str, tag: list[str] = [], n: float = 1, more: bool = False)", None),
        ("put(file: str, tag: list[str] = [], n: int = 1)", "apple add: is gone"),
        ("add(file: str, tags: list[str] = [], n: int = 1)", "--tag: is gone"),
        ("add(file: str, tag: str = '', n: int = 1)", "--tag: 'repeats' has changed"),
        ("add(file: str, to: str, tag: list[str] = [], n: int = 1)", "2: is newly required"),
        ("add(file: str, tag: list[str] = [], n: bool = True)", "--n: its type has changed"),
        ("add(file: str, tag: list[str] = [], n: Annotated[int, Option(max=5)] = 1)", "takes less"),
    ],
)
def test_the_guard_of_the_command_line(signature, expected):
    def cli(signature):
        app = typer.Typer(add_completion=False)
        app.command()(defined(signature))
        return surfaces.cli(typer.main.get_group(app))

    assert_finds(
        breaks(cli("add(file: str, tag: list[str] = [], n: int = 1)"), cli(signature)), expected
    )


def test_a_refresh_takes_additions_and_refuses_a_break(tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(api()))
    grown = api(asked={"seed": (int, 0)})
    assert refresh(tmp_path, {"api": lambda: grown}) == []
    assert refresh(tmp_path, {"api": api}) == ["POST /train body application/json.seed: is gone"]
    assert stored("api", tmp_path) == grown
