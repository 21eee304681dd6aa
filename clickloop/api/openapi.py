"""The OpenAPI document, derived from the table of routes."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from inspect import getdoc
from typing import Any

import msgspec

from clickloop.api.http import Route
from clickloop.api.schemas import Problem


def openapi(routes: Sequence[Route]) -> dict[str, Any]:
    kinds = [Problem, *(kind for route in routes for kind in (route.body, route.answer) if kind)]
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    content = {
        id(kind): {"application/json": {"schema": schema}}
        for kind, schema in zip(kinds, schemas, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        answer = {"description": "Done", "content": content.get(id(route.answer), {})}
        problem = {"description": "Refused (4xx) or unavailable", "content": content[id(Problem)]}
        operation: dict[str, Any] = {
            "operationId": route.handle.__name__,
            "summary": getdoc(route.handle),
            "parameters": _parameters(route),
            "responses": {str(route.status): answer, "default": problem},
        }
        if route.body:
            operation["requestBody"] = {"required": True, "content": content[id(route.body)]}
        if route.access != "anyone":
            operation["security"] = [{"token": [route.access]}, {}]
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "clickloop", "version": version("clickloop")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(route: Route) -> list[dict[str, Any]]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if route.query:
        (query,) = msgspec.json.schema_components([route.query])[1].values()
        for name, schema in query["properties"].items():
            parameters.append({"name": name, "in": "query", "schema": schema})
    return parameters
