"""What the manual names must exist, and what exists must be in the manual."""

import re
import tomllib
from functools import cache
from pathlib import Path

import pytest

from apple.limits import Limits, variable
from apple_server.settings import Settings
from tests.contracts.surfaces import cli, openapi
from tests.support.manual import PAGES, README, ROOT, page

DOCS = ROOT / "docs"
FLAG = r"(?<![\w-])(?:--[a-z][a-z0-9-]*|-o\b)"
VARIABLE = r"APPLE_[A-Z_]*[A-Z]\b"
SETTINGS = {f"APPLE_{name.upper()}" for name in Settings.model_fields}
SETTINGS |= set(map(variable, Limits.model_fields))
PRODUCT = ["apple", "clients", "flower", "kernels", "migrations", "server/apple_server"]

each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)


@cache
def commands():
    """Each one's flags by its words, as in "apple token create"."""
    return {words: {*entry["inputs"], "--help", "--json"} for words, entry in cli().items()}


@cache
def quoted(*folders):
    """The flags and variables that stand in quotes in their code."""
    files = (file for one in folders for file in (ROOT / one).rglob("*.py"))
    return found(r'"(--[a-z-]+|APPLE_\w+)"', map(Path.read_text, files))


def found(pattern, texts):
    return {match for text in texts for match in re.findall(pattern, text)}


def slips(code):
    """In a line of a script, or in a span such as `train --rebuild` or `--shards each`."""
    flags = re.findall(FLAG, code)
    if code.startswith("-"):
        known = {"--on-cluster"}.union(quoted("benchmarks"), *commands().values())
        return [flag for flag in flags if flag not in known]
    call = re.sub(r"^(?:[A-Z_]+=\S+ +)+", "", code)
    is_named = call.split()[0] == "apple"
    words = call.split() if is_named else ["apple", *call.split()]
    length = max(n for n in (1, 2, 3) if " ".join(words[:n]) in commands())
    if length == 1 and not is_named:
        return []
    command = " ".join(words[:length])
    is_group = any(other.startswith(f"{command} ") for other in commands())
    if is_named and is_group and re.match("[a-z]", "".join(words[length:])):
        return [words[length]]
    return [flag for flag in flags if flag not in commands()[command]]


@pytest.mark.parametrize(
    ("code", "wrong"),
    [
        ("APPLE_JOBS=false apple serve --host H", []),
        ("apple unlearn risk", ["unlearn"]),
        ("apple token mint NAME", ["mint"]),
        ("apple train risk --subject 007 --rebuild", ["--subject"]),
        ("site run FILE --epochs 3", ["--epochs"]),
        ("--shardz 4", ["--shardz"]),
    ],
)
def test_a_slip_in_a_command_is_seen(code, wrong):
    assert slips(code) == wrong


@each_page
def test_its_commands_and_flags_exist(path):
    assert {code: wrong for code in page(path).code if (wrong := slips(code))} == {}


@each_page
def test_its_links_lead_somewhere(path):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = (path.parent / name).resolve() if name else path
        return target.exists() and (not anchor or anchor in page(target).anchors)

    assert [link for link in page(path).links if "://" not in link and not resolves(link)] == []


@each_page
def test_its_variables_are_read(path):
    read = SETTINGS | quoted(*PRODUCT) | found(r"APPLE_TEST_\w+", quoted("tests"))
    assert found(VARIABLE, [path.read_text()]) - read == set()


@each_page
def test_its_files_targets_and_extras_exist(path):
    code = page(path).code
    files = found(r"^(?:\.ci|apple|benchmarks|clients|examples|server|tests)/[\w./-]*$", code)
    files |= {f"benchmarks/{name}.py" for name in found(r"-m benchmarks\.(\w+)", code)}
    assert {file for file in files if not (ROOT / file).exists()} == set()

    targets = found(r"(?m)^([\w-]+):", [(ROOT / "Makefile").read_text()])
    assert found(r"^make ([a-z-]+)", code) <= targets

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = found(r"\w+", found(r"pip install .*\[(.*)\]", code))
    assert extras <= project["optional-dependencies"].keys()


def test_the_readme_links_every_page():
    assert {f"docs/{path.name}" for path in PAGES[1:]} - set(page(README).links) == set()


def test_every_setting_is_described():
    described = found(
        VARIABLE, [*page(DOCS / "operations.md").code, *page(DOCS / "limits.md").code]
    )
    assert SETTINGS - described == set()


def test_every_command_is_described():
    described = found(r"^(?:apple )?([a-z]+)", page(DOCS / "cli.md").code)
    assert found(r"^apple (\S+)", commands()) - described == set()


def test_the_routes_are_those_of_the_server():
    def plain(route):
        return re.sub(r"\{\w+\}", "{}", route.replace("…", "/v1/models/{m}/versions"))

    listed = found(r"^(?:GET|POST|PUT|PATCH|DELETE) [^?]+", page(DOCS / "api.md").spans)
    served = [f"{verb.upper()} {path}" for path, one in openapi()["paths"].items() for verb in one]
    assert set(map(plain, listed)) == set(map(plain, served))


def test_the_architecture_names_every_package():
    named = found(r"\w+", page(DOCS / "architecture.md").spans)
    parents = (ROOT / "apple", ROOT / "kernels/apple_kernels", ROOT / "server/apple_server")
    packages = {file.parent.name for parent in parents for file in parent.glob("*/__init__.py")}
    assert packages - named == set()
