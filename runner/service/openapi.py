"""The API's routes as data, and the OpenAPI document that is made of them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode
from typing_extensions import TypedDict

from runner.service.web.asks import Ask
from runner.service.web.roles import role_for
from runner.version import VERSION

Json = dict[str, Any]


class Problem(TypedDict):
    error: str


@dataclass(frozen=True)
class Operation:
    path: str
    handle: Callable[[web.Request, Any], Any]
    """It blocks. It gets the body as `takes`, and returns JSON or a whole response."""
    summary: str
    gives: Any
    """The type of its JSON, or a media type."""
    takes: type[Ask] | None = None
    """With this, the method is POST."""
    status: int = 200
    query: Mapping[str, Json] = field(default_factory=dict)
    """The schema of each parameter."""

    @property
    def method(self) -> str:
        return "POST" if self.takes else "GET"


def parameter(description: str, kind: str = "string", **limits: Any) -> Json:
    return {"description": description, "type": kind, **limits}


def document(operations: Sequence[Operation]) -> Json:
    mode: JsonSchemaMode = "validation"
    types = {Problem, *(kind for one in operations for kind in (one.gives, one.takes))}
    adapters = [(kind, mode, TypeAdapter(kind)) for kind in types if kind and not isinstance(kind, str)]
    schemas, shared = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")

    def content(kind: Any) -> Json:
        found = {kind: {}} if isinstance(kind, str) else {"application/json": {"schema": schemas[kind, mode]}}
        return {"content": found}

    paths: dict[str, Json] = {}
    for one in operations:
        paths.setdefault(one.path, {})[one.method.lower()] = {
            "summary": one.summary,
            "description": f"Needs the role {role_for(one.method, one.path)}.",
            "parameters": _parameters(one),
            **({"requestBody": content(one.takes)} if one.takes else {}),
            "responses": {
                str(one.status): {"description": HTTPStatus(one.status).phrase, **content(one.gives)},
                "4XX": {"description": "The cause, and what to do next", **content(Problem)},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "covey-runner", "version": VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(operation: Operation) -> list[Json]:
    text = {"schema": {"type": "string"}}
    return [
        *(
            {"name": name, "in": "path", "required": True, **text}
            for name in re.findall(r"{(\w+)}", operation.path)
        ),
        *(
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in operation.query.items()
        ),
    ]
