"""The OpenAPI document."""

import inspect
import re
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from hubwire import __version__
from hubwire.api.operations import MAX_BODY, Operation
from hubwire.api.views import Refusal

_MEANINGS = {
    400: "The body is not JSON.",
    401: "There is no valid token.",
    403: "The caller's role does not allow it.",
    404: "There is no such thing.",
    409: "It conflicts with another edit, with a file, or with the present state.",
    413: f"The body is over {MAX_BODY >> 10} KiB.",
    422: "A field is wrong, or the server that it names cannot be used. `fields` names it.",
    503: "A store is out of reach. Try again.",
}


def document(operations: list[Operation]) -> dict[str, Any]:
    modes: dict[str, JsonSchemaMode] = {"body": "validation", "return": "serialization"}
    used: dict[tuple[type[BaseModel], JsonSchemaMode], None] = {(Refusal, "serialization"): None}
    for one in operations:
        used |= {(one.types[key], mode): None for key, mode in modes.items() if _is_model(one.types.get(key))}
    refs, schemas = models_json_schema(list(used), ref_template="#/components/schemas/{model}")

    def content(model: type[BaseModel], mode: JsonSchemaMode = "serialization") -> dict[str, Any]:
        return {"content": {"application/json": {"schema": refs[model, mode]}}} if _is_model(model) else {}

    paths: dict[str, dict[str, Any]] = {}
    for one in operations:
        summary, _, more = (inspect.getdoc(one.function) or "").partition("\n\n")
        responses = {str(one.status): {"description": "Done.", **content(one.types["return"])}}
        responses |= {str(code): {"description": _MEANINGS[code], **content(Refusal)} for code in _codes(one)}
        entry = paths.setdefault(one.path, {})[one.method.lower()] = {
            "operationId": one.function.__name__,
            "summary": summary,
            "description": f"{more} Role: {one.role or 'none'}.".strip(),
            "security": [{"bearer": []}] if one.role else [],
            "parameters": _parameters(one),
            "responses": responses,
        }
        if "body" in one.types:
            entry["requestBody"] = {"required": True, **content(one.types["body"], "validation")}
    bearer = {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hubwire", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"bearer": bearer}},
    }


def _is_model(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _codes(one: Operation) -> list[int]:
    implied = {
        (401, 403): one.role,
        (404,): "{" in one.path,
        (400, 413, 422): "body" in one.types,
        (422,): "query" in one.types,
    }
    return sorted(
        {503, *one.refusals, *(code for codes, holds in implied.items() if holds for code in codes)}
    )


def _parameters(one: Operation) -> list[dict[str, Any]]:
    parts = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", one.path)
    ]
    query = one.types["query"].model_json_schema()["properties"] if "query" in one.types else {}
    return [*parts, *({"name": name, "in": "query", "schema": schema} for name, schema in query.items())]
