"""The OpenAPI document."""

import inspect
import re
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from hubwire import __version__
from hubwire.api.operations import MAX_BODY, Operation
from hubwire.api.views import Refusal
from hubwire.plugins.spec import is_model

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
    models = [(operation.types.get(key), mode) for operation in operations for key, mode in modes.items()]
    used: list[Any] = [(Refusal, "serialization"), *(pair for pair in models if is_model(pair[0]))]
    refs, schemas = models_json_schema(used, ref_template="#/components/schemas/{model}")

    def content(model: type[BaseModel], mode: JsonSchemaMode = "serialization") -> dict[str, Any]:
        return {"content": {"application/json": {"schema": refs[model, mode]}}} if is_model(model) else {}

    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        summary, _, more = (inspect.getdoc(operation.function) or "").partition("\n\n")
        responses = {str(operation.status): {"description": "Done.", **content(operation.types["return"])}}
        responses |= {
            str(code): {"description": _MEANINGS[code], **content(Refusal)} for code in _codes(operation)
        }
        entry = paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": operation.function.__name__,
            "summary": summary,
            "description": f"{more} Role: {operation.role or 'none'}.".strip(),
            "security": [{"bearer": []}] if operation.role else [],
            "parameters": _parameters(operation),
            "responses": responses,
        }
        if "body" in operation.types:
            entry["requestBody"] = {"required": True, **content(operation.types["body"], "validation")}
    bearer = {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hubwire", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"bearer": bearer}},
    }


def _codes(operation: Operation) -> list[int]:
    codes = [503, *operation.refusals]
    codes += [401, 403] if operation.role else []
    codes += [404] if "{" in operation.path else []
    codes += [400, 413, 422] if "body" in operation.types else []
    codes += [422] if "query" in operation.types else []
    return sorted(set(codes))


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    parts = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    query = operation.types["query"].model_json_schema()["properties"] if "query" in operation.types else {}
    return [*parts, *({"name": name, "in": "query", "schema": schema} for name, schema in query.items())]
