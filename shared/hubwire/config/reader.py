"""Reads one block of a file at a time, so that only the variables in use have to be set."""

import typing
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails

from hubwire.config.document import Document, KeyPath
from hubwire.config.variables import DeferredError, VariableError, Variables
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.names import closest, suggest

Model = TypeVar("Model", bound=BaseModel)

_UNKNOWN_KEY = ("extra_forbidden", "invalid_key")
_PLAIN_WORDS = {
    "bool_parsing": "should be true or false.",
    "bool_type": "should be true or false.",
    "dict_type": "should be a block of `key: value` lines.",
    "list_type": "should be a list, with `- ` before each entry.",
    "missing": "is missing.",
    "model_type": "should be a block of `key: value` lines.",
    "string_type": "should be text. Put quotes around it.",
}


class SettingsReader(NamedTuple):
    document: Document
    variables: Variables

    def value(self, at: KeyPath, only: Collection[str] | None = None) -> Any:
        """A block, or some of its keys, with every variable filled in."""
        data, deferred = self._expand(at, only)
        if deferred:
            raise self.document.error(deferred[0], "cannot come from a secret. Set it in variables.yaml.")
        return data

    def read(self, at: KeyPath, model: type[Model], *, part: bool = False) -> Model:
        """A block as settings. With `part`, keys that the model does not have are left alone."""
        only = _keys(model) if part else None
        return self.validate(at, model, self.value(at, only))

    def check(self, at: KeyPath, model: type[Model] | None) -> Model | None:
        """Raise for every mistake that shows without secrets. None if a deferred value is needed."""
        data, deferred = self._expand(at, None)
        if model is None:
            return None
        try:
            return model.model_validate(data)
        except ValidationError as error:
            if errors := _definite_errors(error, at, deferred):
                raise self.error(at, model, errors) from None
            return None

    def refuse(self, at: KeyPath, error: ValidationError) -> None:
        """Raise what another library's model found wrong with a block, unless deferred values explain it."""
        _, deferred = self._expand(at, None)
        if errors := _definite_errors(error, at, deferred):
            missing = [str(details["loc"][-1]) for details in errors if details["type"] == "missing"]
            known = create_model("Known", **dict.fromkeys(missing, (Any, ...)))  # type: ignore[call-overload]
            raise self.error(at, known, errors) from None

    def validate(self, at: KeyPath, model: type[Model], data: Any) -> Model:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            raise self.error(at, model, error.errors()) from None

    def _expand(self, at: KeyPath, only: Collection[str] | None) -> tuple[Any, list[KeyPath]]:
        deferred: list[KeyPath] = []
        problems: list[Problem] = []

        def walk(value: Any, path: KeyPath) -> Any:
            if isinstance(value, dict):
                return {key: walk(child, (*path, key)) for key, child in value.items()}
            if isinstance(value, list):
                return [walk(child, (*path, index)) for index, child in enumerate(value)]
            try:
                return self.variables.expand(value) if isinstance(value, str) else value
            except DeferredError:
                deferred.append(path)
            except VariableError as error:
                problems.append(self.document.problem(path, str(error)))
            return value

        block = self.document.get(at)
        if only is not None and isinstance(block, dict):
            block = {key: value for key, value in block.items() if key in only}
        data = walk({} if block is None else block, at)
        if problems:
            raise ConfigError(*problems)
        self.variables.redactor.add_settings(data)
        return data, deferred

    def error(self, at: KeyPath, model: type[BaseModel], errors: list[ErrorDetails]) -> ConfigError:
        messages = {(*at, *details["loc"]): _explain(details, model) for details in errors}
        for details in errors:
            if details["type"] in _UNKNOWN_KEY:
                # A misspelt key also leaves the right one missing, which is the same mistake.
                *parent, key = details["loc"]
                if meant := closest(key, _keys_at(model, tuple(parent))):
                    messages.pop((*at, *parent, meant), None)
        redact = self.variables.redactor
        return ConfigError(*(self.document.problem(path, redact(text)) for path, text in messages.items()))


def _definite_errors(error: ValidationError, at: KeyPath, deferred: list[KeyPath]) -> list[ErrorDetails]:
    return [
        details
        for details in error.errors()
        if details["type"] == "extra_forbidden" or not _overlaps((*at, *details["loc"]), deferred)
    ]


def _overlaps(path: KeyPath, deferred: list[KeyPath]) -> bool:
    return any(path[: len(other)] == other or other[: len(path)] == path for other in deferred)


def _explain(details: ErrorDetails, model: type[BaseModel]) -> str:
    kind, context = details["type"], details.get("ctx", {})
    if kind in _UNKNOWN_KEY:
        known = _keys_at(model, details["loc"][:-1])
        hint = suggest(details["loc"][-1], known) if known else "Remove it, or check its spelling."
        return f"unknown setting. {hint}"
    if kind == "value_error":
        text = str(context["error"])
        return text if text.endswith((".", "?")) else f"{text}."
    return _PLAIN_WORDS.get(kind) or f"{details['msg'].removeprefix('Input ')}."


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    """The keys of the model at a path. Steps that name no field are list indexes or dict keys."""
    for step in path:
        model = next(_models_in(_keys(model).get(step)), model)
    return list(_keys(model))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
