"""One description of each operation gives its route, its checks and its entry in the OpenAPI document.

Powertools' own validation is not used: it would answer before the token is checked, and quote the input.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints
from urllib.parse import unquote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from hubwire.api.access import Gate, Role
from hubwire.api.bodies import SOURCES
from hubwire.api.replies import RefusalError, bearer_token, body_of, invalid, reply
from hubwire.config.document import dotted, texts_in

PREFIX = "/api/v1"
MAX_BODY = 256 * 1024
"""A sync has to fit in one DynamoDB item."""

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """Its function takes the path's parts by name, and may ask for `person`, `body` and `query`."""

    function: Callable[..., BaseModel | None]
    method: str
    path: str
    role: Role | None
    status: int
    refusals: tuple[int, ...]

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.function)

    def add_route(self, app: APIGatewayHttpResolver, gate: Gate) -> None:
        @app.route(self.path.replace("{", "<").replace("}", ">"), self.method)
        def route(**parts: str) -> Response[Any]:
            return self._answer(app.current_event, gate, parts)

    def _answer(self, request: BaseProxyEvent, gate: Gate, parts: dict[str, str]) -> Response[Any]:
        arguments: dict[str, Any] = {name: unquote(value) for name, value in parts.items()}
        person = self.role and gate.admit(bearer_token(request), self.role)
        if "person" in self.types:
            arguments["person"] = person
        if "query" in self.types:
            arguments["query"] = _validated(self.types["query"], request.query_string_parameters)
        if "body" in self.types:
            arguments["body"] = _validated(self.types["body"], _data_in(request))
        result = self.function(**arguments)
        return reply(result and result.model_dump(mode="json"), self.status)


def operation(
    method: str, path: str, role: Role | None, status: int = 200, refusals: tuple[int, ...] = ()
) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        function.__dict__["route"] = method, PREFIX + path, role, status, refusals
        return function

    return mark


def operations_of(*groups: object) -> list[Operation]:
    return [
        Operation(getattr(group, name), *member.route)
        for group in groups
        for name, member in vars(type(group)).items()
        if hasattr(member, "route")
    ]


def _data_in(request: BaseProxyEvent) -> Any:
    try:
        data = from_json(body_of(request, MAX_BODY), allow_inf_nan=False)
    except ValueError as error:
        raise RefusalError(400, f"The body is not JSON: {error}.") from None
    # They would never be expanded, so whoever wrote one has to be told.
    if variables := [dotted(at) for at, text in texts_in(data) if "${" in text]:
        raise invalid(dict.fromkeys(variables, "cannot hold ${...}: there are no variables here."))
    return data


def _validated(model: type[BaseModel], data: Any) -> BaseModel:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid(dict(map(_problem, error.errors(include_input=False)))) from None


def _problem(details: ErrorDetails) -> tuple[str, str]:
    at, kind = details["loc"], details["type"]
    if at[:1] == ("source",) and at[1:] and at[1] in SOURCES:
        at = (at[0], *at[2:])  # pydantic puts the type of the source into the path.
    if kind.startswith("union_tag"):
        return dotted((*at, "type")), f"should be {' or '.join(SOURCES)}."
    plain = {"missing": "is missing", "extra_forbidden": "is not a setting of the API"}
    words = plain.get(kind) or details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    words = re.sub(r"^(String|List|Dictionary) | after validation.*|\.$", "", words)
    return dotted(at) or "body", f"{words}."
