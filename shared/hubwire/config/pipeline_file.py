"""A pipeline file, and the settings that can be read without loading a plugin or fetching a secret."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from hubwire.config.document import KeyPath
from hubwire.config.file import ConfigFile
from hubwire.config.models import CloudEventSettings, LambdaSettings, Outline, TopicRoutes

SOURCE: KeyPath = ("source", "config")
CONNECTION: KeyPath = (*SOURCE, "connection")


class PipelineFile(ConfigFile):
    NEEDS = "A pipeline needs name, source and action."

    @cached_property
    def outline(self) -> Outline:
        data = self.document.data
        action = data.get("action") if isinstance(data, dict) else None
        for key in ("when", "for_each"):
            if isinstance(action, dict) and key in action:
                message = "works only in an entry of `actions:`. Make this action one, with `name: action`."
                raise self.document.error(("action", key), message)
        outline = self.reader.validate((), Outline, data)
        if outline.action and outline.actions is not None:
            raise self.document.error(("actions",), "cannot stand beside `action`. Move that into the list.")
        if not (outline.action or outline.actions):
            key, fault = ("actions", "is empty") if "actions" in data else ("action", "is missing")
            example = "- {type: hello_world}" if "actions" in data else "action: {type: hello_world}"
            raise self.document.error((key,), f"{fault}. Add one, such as `{example}`.")
        return outline

    @property
    def action_blocks(self) -> list[KeyPath]:
        """Where each action is written."""
        return [("actions", index) for index in range(len(self.outline.actions or []))] or [("action",)]

    @cached_property
    def topic_routes(self) -> dict[str, str]:
        """The topics that the file names, by route."""
        at = (*SOURCE, "topic_routes")
        if self.document.get(at) is None:
            return {}
        return self.deploy_reader.read(at, TopicRoutes).model_dump(exclude_none=True)

    @cached_property
    def keep_fields(self) -> tuple[str, ...]:
        return tuple(self.deploy_reader.read(SOURCE, CloudEventSettings, part=True).keep_fields)

    @cached_property
    def lambda_settings(self) -> LambdaSettings:
        if self.document.get(("lambda",)) is None:
            # The defaults need no validator, and building one slows every cold start.
            return LambdaSettings.model_construct()
        return self.deploy_reader.read(("lambda",), LambdaSettings)

    @property
    def starts_at_earliest(self) -> bool:
        """Whether a consumer group without offsets begins at the oldest record."""
        if position := self.lambda_settings.starting_position:
            return position == "TRIM_HORIZON"
        consumer = self.deploy_reader.value((*CONNECTION, "consumer_config"), ["auto.offset.reset"])
        return consumer.get("auto.offset.reset") in ("earliest", "smallest", "beginning")

    def switched_on(self) -> Self:
        """Return a copy without `enabled:`, so that a disabled pipeline can be tested."""
        data = self.document.data
        if not isinstance(data, dict):
            return self
        rest = {key: value for key, value in data.items() if key != "enabled"}
        lines = {at: line for at, line in self.document.lines.items() if at[:1] != ("enabled",)}
        return replace(self, document=self.document._replace(data=rest, lines=lines))
