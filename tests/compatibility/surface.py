"""Describes what programs can rely on, as sorted lines of text. Run as a script, it prints that as JSON.

It also runs against a release's own source, so it imports nothing else of the tests.
"""

import argparse
import ast
import dataclasses
import enum
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import django


def commands():
    from django.core.management import find_commands, load_command_class

    import dashboard

    for name in find_commands(str(Path(dashboard.__file__).parent / "management")):
        yield from _command_lines(name, load_command_class("dashboard", name).create_parser("zonewise", name))


def _command_lines(command, parser):
    yield command
    position = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, nested in action.choices.items():
                yield from _command_lines(f"{command} {name}", nested)
        elif action.help != argparse.SUPPRESS:
            position += not action.option_strings
            for spelling in action.option_strings or [f"argument {position}"]:
                yield f"{command} {spelling}" + ("" if action.nargs == 0 else " VALUE")
                for choice in action.choices or ():
                    yield f"{command} {spelling} {choice}"
                if action.required:
                    yield f"{command} {spelling} is required"


def routes():
    from django.urls import get_resolver

    return _route_lines("/", get_resolver().url_patterns)


def _route_lines(prefix, patterns):
    for pattern in patterns:
        # What a route calls its parameters is not part of the address.
        route = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[\w:]+>", "*", str(pattern.pattern)).strip("^$")
        if hasattr(pattern, "url_patterns"):
            yield from _route_lines(route, pattern.url_patterns)
        else:
            yield route


def api():
    from drf_spectacular.generators import SchemaGenerator

    schema = SchemaGenerator().get_schema(public=True)
    components = schema["components"]["schemas"]
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            call = f"{method.upper()} {path}"
            yield call
            for parameter in operation.get("parameters", ()):
                yield f"{call} parameter {parameter['name']}"
                if parameter.get("required"):
                    yield f"{call} parameter {parameter['name']} is required"
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from _field_lines(f"{call} takes $", content["schema"], components, is_input=True)
            for status, response in operation["responses"].items():
                yield f"{call} answers {status}"
                # Every route gives its errors the same shape, so one route's stands for all.
                if status != "4XX" or path == "/api/v1/clusters/":
                    for content in response.get("content", {}).values():
                        yield from _field_lines(f"{call} answers {status} $", content["schema"], components)


def _field_lines(path, schema, components, is_input=False):
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _field_lines(path, part, components, is_input)
    values = schema.get("enum", ())
    # A field that is given a list of its values still holds what it held.
    kind = schema.get("type") or ("string" if values else "any")
    yield f"{path}: {kind}"
    for value in values:
        yield f"{path} = {value}"
    for name, field in schema.get("properties", {}).items():
        yield from _field_lines(f"{path}.{name}", field, components, is_input)
    for name in schema.get("required", ()) if is_input else ():
        yield f"{path}.{name} is required"
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(keyword), dict):
            yield from _field_lines(path + step, schema[keyword], components, is_input)


def metrics():
    from placement.services import access, metrics

    for family in metrics.collect(access.trusted("surface")):
        yield f"zonewise_{family.name}{{{','.join(family.labels)}}}"


def tasks():
    from dashboard.celery import app

    app.loader.import_default_modules()
    for name, task in app.tasks.items():
        if not name.startswith("celery."):
            yield f"{name}({', '.join(inspect.signature(task.run).parameters)})"


def python_names():
    """Each public name of `placement` as MODULE:NAME, with the parameters of what can be called."""
    import placement

    names = {}
    for found in pkgutil.walk_packages(placement.__path__, "placement."):
        if ".migrations" in found.name:
            continue
        module = importlib.import_module(found.name)
        names[found.name] = None
        for name in (*_defined_in(ast.parse(Path(module.__file__).read_text()).body), *getattr(module, "__all__", ())):
            value = getattr(module, name)
            names[f"{found.name}:{name}"] = parameters(value)
            if inspect.isclass(value) and value.__module__ == found.name:
                for member in _defined_in(ast.parse(inspect.getsource(value)).body[0].body):
                    if has_member(value, member):
                        names[f"{found.name}:{name}.{member}"] = parameters(getattr(value, member, None))
    return dict(sorted(names.items()))


def _defined_in(statements):
    names = []
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.append(statement.name)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            names += [target.id for target in targets if isinstance(target, ast.Name)]
    return [name for name in names if not name.startswith("_")]


def has_member(owner, name):
    is_field = dataclasses.is_dataclass(owner) and name in owner.__dataclass_fields__
    return is_field or hasattr(owner, name)


def parameters(value):
    """Such as ["state", "*", "margin="], where = marks a default. None for what has no parameters of ours."""
    is_ours = getattr(value, "__module__", "").startswith("placement")
    is_class = inspect.isclass(value)
    if not is_ours or not (is_class or inspect.isroutine(value) or hasattr(value, "__wrapped__")):
        return None
    if is_class and issubclass(value, enum.Enum | django.db.models.Model | dict):
        return None
    if is_class and issubclass(value, BaseException) and not inspect.isfunction(value.__init__):
        return None
    described = []
    for parameter in inspect.signature(value).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in described:
            described.append("*")
        if parameter.kind is parameter.VAR_POSITIONAL:
            described += ["*args", "*"]
        elif parameter.kind is parameter.VAR_KEYWORD:
            described.append("**")
        else:
            described.append(parameter.name + ("" if parameter.default is parameter.empty else "="))
    return described


PARTS = {"commands": commands, "routes": routes, "api": api, "metrics": metrics, "tasks": tasks}

if __name__ == "__main__":
    django.setup()
    django.core.management.call_command("migrate", verbosity=0)
    surface = {name: sorted(set(describe())) for name, describe in PARTS.items()}
    surface["python"] = {name: None if taken is None else " ".join(taken) for name, taken in python_names().items()}
    print(json.dumps(surface, indent=0))
