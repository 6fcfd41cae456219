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

from runner.base.units import format_size
from runner.service.web import once
from runner.service.web.ask import Ask
from runner.service.web.roles import role_for
from runner.service.web.uploads import MOST_AT_ONCE, MOST_FILES, MULTIPART
from runner.store.attachments import KINDS, MAX_FILE
from runner.version import VERSION

Json = dict[str, Any]

_KEY = {
    "name": once.HEADER,
    "in": "header",
    "description": (
        "Any unique text, such as a UUID. The same POST with the same key acts once, and a repeat gets the "
        "first answer. Another POST with that key gets 422. A refused POST leaves its key unused. "
        f"Each user's latest {once.MOST_OF_A_USER:,} keys are kept for {once.KEPT_SECONDS // 3600} hours, "
        "also across a restart."
    ),
    "schema": {"type": "string", "pattern": once.KEY_PATTERN},
}
_FILES = {
    "description": f"{KINDS}. At most {format_size(MAX_FILE)} each, and {format_size(MOST_AT_ONCE)} in all",
    "type": "array",
    "items": {"contentMediaType": "application/octet-stream"},
    "maxItems": MOST_FILES,
}


class Problem(TypedDict):
    error: str


@dataclass(frozen=True)
class Reading:
    """A GET."""

    path: str
    handle: Callable[[web.Request], Any]
    """It blocks, and returns JSON or a whole response."""
    summary: str
    gives: Any
    """The type of its JSON, or a media type."""
    query: Mapping[str, Json] = field(default_factory=dict)
    """The schema of each parameter."""


@dataclass(frozen=True)
class Change:
    """A POST. It answers with the task or the approval that it has changed."""

    path: str
    takes: type[Ask]
    summary: str
    gives: Any
    status: int
    has_files: bool = False


def parameter(description: str, kind: str = "string", **limits: Any) -> Json:
    return {"description": description, "type": kind, **limits}


def document(operations: Sequence[Reading | Change]) -> Json:
    mode: JsonSchemaMode = "validation"
    types = {
        Problem,
        *(one.gives for one in operations),
        *(one.takes for one in operations if isinstance(one, Change)),
    }
    adapters = [(kind, mode, TypeAdapter(kind)) for kind in types if not isinstance(kind, str)]
    schemas, shared = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")

    def content(kind: Any) -> Json:
        found = {kind: {}} if isinstance(kind, str) else {"application/json": {"schema": schemas[kind, mode]}}
        return {"content": found}

    def body(change: Change) -> Json:
        fields = shared["$defs"][change.takes.__name__]
        form = {"schema": fields | {"properties": fields["properties"] | {"files": _FILES}}}
        return {"content": content(change.takes)["content"] | ({MULTIPART: form} if change.has_files else {})}

    paths: dict[str, Json] = {}
    for one in operations:
        method, status = ("POST", one.status) if isinstance(one, Change) else ("GET", 200)
        paths.setdefault(one.path, {})[method.lower()] = {
            "summary": one.summary,
            "description": f"Needs the role {role_for(method, one.path)}.",
            "parameters": _parameters(one),
            **({"requestBody": body(one)} if isinstance(one, Change) else {}),
            "responses": {
                str(status): {"description": HTTPStatus(status).phrase, **content(one.gives)},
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


def _parameters(operation: Reading | Change) -> list[Json]:
    query, headers = ({}, [_KEY]) if isinstance(operation, Change) else (operation.query, [])
    text = {"schema": {"type": "string"}}
    return [
        *(
            {"name": name, "in": "path", "required": True, **text}
            for name in re.findall(r"{(\w+)}", operation.path)
        ),
        *(
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in query.items()
        ),
        *headers,
    ]
