"""What programs are written against, as JSON: the REST API, the SDK and the command line.

Each is a table of entries with `inputs` and `outputs`, whose types are in JSON Schema's terms.
"""

import inspect
import pkgutil
import types
import typing
from importlib import import_module

import click
import typer
from pydantic import BaseModel

import apple
import apple.api
import apple.errors
import apple_clients
from apple.data.options import ReadOptions
from apple.data.schema import Column, Schema
from apple.offline.models import Encoder, Predictor
from apple.recipe import Recipe, RecipeChoices
from apple.value import Value
from apple_clients.cli.app import app
from apple_server.app import create_app
from apple_server.settings import Settings

PLAIN = (str, int, float, bool, type(None))


def openapi():
    return create_app(None).openapi()


def routes(document):
    """The entries of an OpenAPI document."""
    entries = {}
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            inputs = {
                f"{one['in']} {one['name']}": {"schema": one["schema"], "required": one["required"]}
                for one in operation.get("parameters", ())
            }
            body = operation.get("requestBody", {})
            for media, content in body.get("content", {}).items():
                inputs[f"body {media}"] = {"schema": content["schema"]}
            inputs["a body"] = {"schema": {}, "required": body.get("required", False)}
            inputs["a token"] = {"schema": {}, "required": "security" in operation}
            outputs = {"operationId": {"const": operation["operationId"]}}
            # FastAPI lists a 422 of its own on a route with no problem document for a default.
            for status in operation["responses"].keys() - {"422"}:
                outputs[status] = {}
                for media, content in operation["responses"][status].get("content", {}).items():
                    outputs[f"{status} {media}"] = content.get("schema", {})
            entries[f"{verb.upper()} {path}"] = {"inputs": inputs, "outputs": outputs}
    return entries


def sdk():
    bodies = pkgutil.iter_modules(apple.api.__path__, "apple.api.")
    modules = [apple, apple.errors, *(import_module(module.name) for module in bodies)]
    named = {
        f"apple_clients.{name}": getattr(apple_clients, name) for name in apple_clients.__all__
    }
    for module in modules:
        own = (
            one for one in vars(module).values() if getattr(one, "__module__", 0) == module.__name__
        )
        named |= {f"{module.__name__}.{one.__name__}": one for one in own if is_public(one)}
    for one in (Column, Schema, ReadOptions, Recipe, RecipeChoices, Encoder, Predictor, Settings):
        named[f"{one.__module__}.{one.__name__}"] = one
    return {name: entry for top, one in named.items() for name, entry in python_entries(top, one)}


def is_public(one):
    return (
        (inspect.isclass(one) or inspect.isfunction(one))
        and one.__name__.isidentifier()
        and one.__name__[0] != "_"
    )


def python_entries(name, one):
    if inspect.isfunction(one):
        yield name, function(one)
        return
    if issubclass(one, BaseModel):
        yield name, fields(one)
    else:
        bases = (base.__name__ for base in one.__mro__ if issubclass(base, BaseException))
        made = function(one.__init__) if inspect.isfunction(one.__init__) else {}
        yield name, made | {"outputs": {f"is {base}": {} for base in bases}}
    for base in reversed(one.__mro__):
        own = vars(base) if base.__module__.startswith(("apple", "tests")) else {}
        for member, held in own.items():
            code = getattr(held, "fget", None) or getattr(held, "__func__", held)
            if inspect.isfunction(code) and (
                member[0] != "_" or member in ("__enter__", "__call__")
            ):
                called = "" if isinstance(held, property) else "()"
                yield f"{name}.{member}{called}", function(code)


def function(code):
    signature, inputs = inspect.signature(code), {}
    for position, one in enumerate(signature.parameters.values()):
        stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind)
        given = {
            "schema": annotated(one.annotation),
            "required": one.default is one.empty and not stars,
        }
        if one.kind <= one.VAR_POSITIONAL:
            given["position"] = position
        if one.kind is one.POSITIONAL_OR_KEYWORD:
            given["by name"] = True
        if isinstance(one.default, PLAIN):
            given["schema"] = given["schema"] | {"default": one.default}
        inputs[stars or one.name] = given
    inputs.pop("self", None)
    return {"inputs": inputs, "outputs": {"result": annotated(signature.return_annotation)}}


def fields(shape):
    """Their ranges and defaults are the OpenAPI document's to guard."""
    found = shape.model_fields.items()
    if not issubclass(shape, Value | Settings):
        return {"outputs": {name: annotated(one.annotation) for name, one in found}}
    return {
        "inputs": {
            name: {"schema": annotated(one.annotation), "required": one.is_required()}
            for name, one in found
        }
    }


def annotated(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in (typing.Any, inspect.Signature.empty):
        return {}
    if origin is typing.Annotated:
        return annotated(arguments[0])
    if origin is typing.Literal:
        return {"anyOf": [{"type": type(value).__name__, "enum": [value]} for value in arguments]}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": list(map(annotated, arguments))}
    if isinstance(hint, list):  # what a callable takes
        return {"type": "arguments", "prefixItems": list(map(annotated, hint))}
    if origin:
        return {"type": origin.__name__, "prefixItems": list(map(annotated, arguments))}
    return {"type": getattr(type(None) if hint is None else hint, "__name__", None) or str(hint)}


def cli(command=None, words="apple"):
    command = command or typer.main.get_command(app)
    inputs, arguments = {}, 0
    for one in command.params:
        given = {"schema": taken_by(one), "required": one.required}
        if one.multiple or one.nargs == -1:
            given["repeats"] = True
        if isinstance(one, click.Argument):
            inputs[f"argument {(arguments := arguments + 1)}"] = given
        else:
            given |= {"is a flag": one.is_flag} | ({"variable": one.envvar} if one.envvar else {})
            first, *others = *one.opts, *one.secondary_opts
            inputs |= {first: given} | dict.fromkeys(others, given | {"required": False})
    entries = {words: {"inputs": inputs}}
    for word, below in getattr(command, "commands", {}).items():
        entries |= cli(below, f"{words} {word}")
    return entries


def taken_by(parameter):
    kind = parameter.type
    schema = {"type": {"text": "string", "float": "number"}.get(word := kind.name.split()[0], word)}
    if isinstance(kind, click.Choice):
        schema = {"type": "string", "enum": list(kind.choices)}
    for bound, own in (("minimum", "min"), ("maximum", "max")):
        if getattr(kind, own, None) is not None:
            schema[bound] = getattr(kind, own)
    if isinstance(parameter.default, PLAIN) and parameter.default is not None:
        schema["default"] = parameter.default
    return schema


SURFACES = {"openapi": openapi, "sdk": sdk, "cli": cli}
