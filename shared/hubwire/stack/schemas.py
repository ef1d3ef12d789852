"""JSON Schemas for editors, from the models that check the files."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from hubwire.builtin.filters.event_type import LegacyFilter
from hubwire.config.alert import AlertSettings
from hubwire.config.datahub import DataHubSettings
from hubwire.config.fargate import FargateSettings
from hubwire.config.models import ActionSettings, LambdaSettings, Options
from hubwire.config.suite import Suite
from hubwire.config.sync_file import Packages, Recipe, RestSink, RunLimits, Schedule, Size
from hubwire.pipeline.source import source_classes
from hubwire.plugins.registry import ACTION, FILTER, SYNC_SOURCE, TRANSFORMER, known_plugins
from hubwire.plugins.spec import PluginKind, PluginSpec
from hubwire.stack.cfn import Json

Models = dict[str, type[BaseModel]]

_VARIABLE = {"type": "string", "pattern": r"\$"}


class _AsWritten(GenerateJsonSchema):
    """Describes a file as it is written: variables are not filled in yet, nor short forms expanded."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"anyOf": [super().bool_schema(schema), _VARIABLE]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _VARIABLE]}

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), _VARIABLE]}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        return {"anyOf": [super().literal_schema(schema), _VARIABLE]}

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": ["string", "number"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        if schema["schema"]["type"] in ("model-fields", "model") and "properties" in inner:
            return inner
        return {"anyOf": [inner, {"type": ["string", "number", "boolean", "array"]}]}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        # A user's setting may have a type that JSON Schema cannot describe.
        return {}

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> JsonSchemaValue:
        # A key whose children are all commented out is null.
        return super().model_fields_schema(schema) | {"type": ["object", "null"]}


def _configs(kind: PluginKind, plugins: Sequence[PluginSpec]) -> Models:
    return {spec.name: spec.config for spec in known_plugins(kind, plugins) if spec.config}


def schemas(plugins: Sequence[PluginSpec] = ()) -> dict[str, str]:
    """Each schema by its file's name, for the built-in plugins and a project's own `plugins`."""
    builder = _SchemaBuilder([Suite])
    made = {"pipeline": _pipeline(plugins), "sync": _sync(plugins), "test": builder.head | builder.ref[Suite]}
    return {f"{name}.json": _text(schema) for name, schema in made.items()}


class _SchemaBuilder:
    def __init__(self, models: list[type[BaseModel]]) -> None:
        references, top = models_json_schema(
            [(model, "validation") for model in models], schema_generator=_AsWritten
        )
        self.ref = {model: schema for (model, _), schema in references.items()}
        self.head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": top["$defs"]}

    def block(self, models: Models) -> Json:
        """A `{type, config}` block. A type that is not listed is allowed, with any config."""
        cases = [
            {
                "if": {"properties": {"type": {"const": name}}},
                "then": {"properties": {"config": self.ref[model]}},
            }
            for name, model in models.items()
        ]
        kind = {"anyOf": [{"enum": list(models)}, {"type": "string"}]}
        return _object({"type": kind, "config": {"type": ["object", "null"]}}, ["type"]) | {"allOf": cases}


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _pipeline(plugins: Sequence[PluginSpec]) -> Json:
    plain: Models = {"filter": LegacyFilter.Config, "datahub": DataHubSettings, "options": Options}
    plain |= {"lambda": LambdaSettings, "alert": AlertSettings}
    sources: Models = {name: cls.Config for name, cls in source_classes().items()}
    blocks = {"source": sources, "action": _configs(ACTION, plugins)}
    lists = {"filters": _configs(FILTER, plugins), "transform": _configs(TRANSFORMER, plugins)}
    builder = _SchemaBuilder(
        [model for group in (plain, *blocks.values(), *lists.values()) for model in group.values()]
    )
    properties = {
        "name": {"type": "string"},
        "enabled": {"type": ["boolean", "string"]},
        **{key: builder.block(models) for key, models in blocks.items()},
        **{key: {"type": ["array", "null"], "items": builder.block(models)} for key, models in lists.items()},
        **{key: builder.ref[model] for key, model in plain.items()},
    }
    entry = builder.block(blocks["action"])
    entry["properties"] |= ActionSettings.model_json_schema(schema_generator=_AsWritten)["properties"]
    properties["actions"] = {"type": "array", "minItems": 1, "items": entry}
    one_form = [{"required": ["action"]}, {"required": ["actions"]}]
    return builder.head | _object(properties, ["name", "source"]) | {"oneOf": one_form}


def _sync(plugins: Sequence[PluginSpec]) -> Json:
    sources = _configs(SYNC_SOURCE, plugins)
    builder = _SchemaBuilder([*sources.values(), RestSink, RunLimits, Size, FargateSettings])
    described = {
        name: {"description": field.description}
        for name, field in (Schedule.model_fields | Packages.model_fields).items()
        if field.description
    }
    properties: Json = {field.alias or name: {} for name, field in Recipe.model_fields.items()} | {
        **described,
        "fargate": {"anyOf": [builder.ref[FargateSettings], {"type": "boolean"}]},
        "source": builder.block(sources),
        "sink": builder.block({"datahub-rest": RestSink}),
        "limits": builder.ref[RunLimits],
        "lambda": builder.ref[Size],
    }
    return builder.head | _object(properties, ["source"])


def _text(schema: Json) -> str:
    """One line for each model, so that a change is easy to see."""
    definitions = ",\n".join(
        f"  {json.dumps(name)}: {json.dumps(part)}" for name, part in schema["$defs"].items()
    )
    rest = "".join(
        f" {json.dumps(key)}: {json.dumps(part)},\n" for key, part in schema.items() if key != "$defs"
    )
    return f'{{\n{rest} "$defs": {{\n{definitions}\n }}\n}}\n'
