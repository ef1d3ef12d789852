"""One pipeline file: what can be said of it without loading a plugin or fetching a secret."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hubwire.config.document import Document, KeyPath, load_document
from hubwire.config.models import DEFAULT_TOPICS, Identity, LambdaSettings, Outline, TopicRoutes
from hubwire.config.reader import Reader
from hubwire.config.variables import Variables

SOURCE: KeyPath = ("source", "config")
CONNECTION: KeyPath = (*SOURCE, "connection")


@dataclass(frozen=True)
class PipelineFile:
    document: Document
    root: Path
    """The config folder: it holds variables.yaml and plugins/."""
    variables: Variables

    @classmethod
    def load(cls, path: Path, variables: Variables) -> "PipelineFile":
        root = config_root(path)
        document = load_document(path)
        if document.data is None:
            raise document.error((), "is empty. A pipeline needs name, source and action.")
        return cls(document, root, replace(variables, committed=committed_variables(root)))

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def reader(self) -> Reader:
        return Reader(self.document, self.variables)

    @property
    def shape(self) -> Reader:
        """Reads what shapes the stack."""
        return Reader(self.document, self.variables.public())

    @property
    def folders(self) -> list[Path]:
        """Where a file that this one names is looked for."""
        return [self.path.absolute().parent, self.root / "plugins", self.root]

    def locate(self, name: str | None) -> str | None:
        """A file's path if one of the folders has it; otherwise the name as it is."""
        if not name or "\n" in name:
            return name
        return next((str(folder / name) for folder in self.folders if (folder / name).is_file()), name)

    @cached_property
    def outline(self) -> Outline:
        return self.reader.validate((), Outline, self.document.data)

    @cached_property
    def _identity(self) -> Identity:
        return self.shape.read((), Identity, part=True)

    @property
    def name(self) -> str:
        return self._identity.name

    @property
    def enabled(self) -> bool:
        return self._identity.enabled

    @cached_property
    def routes(self) -> dict[str, str]:
        """Topics by route. As with the daemon, naming any route leaves the others out."""
        routes = self.shape.read((*SOURCE, "topic_routes"), TopicRoutes)
        return routes.model_dump(exclude_none=True) or DEFAULT_TOPICS

    @cached_property
    def lambda_settings(self) -> LambdaSettings:
        return self.shape.read(("lambda",), LambdaSettings)

    @property
    def starts_at_earliest(self) -> bool:
        """Where a consumer group without offsets begins."""
        if position := self.lambda_settings.starting_position:
            return position == "TRIM_HORIZON"
        consumer: dict[str, Any] = self.shape.value((*CONNECTION, "consumer_config"), ["auto.offset.reset"])
        return consumer.get("auto.offset.reset") in ("earliest", "smallest", "beginning")


def config_root(path: Path) -> Path:
    """The folder above the nearest `pipelines`, or else the file's own."""
    folders = path.absolute().parents
    return next((folder.parent for folder in folders[:3] if folder.name == "pipelines"), folders[0])


def committed_variables(root: Path) -> Mapping[str, str]:
    path = next((path for path in (root / "variables.yaml", root / "variables.yml") if path.exists()), None)
    if path is None:
        return {}
    document = load_document(path, as_text=True)
    values = {} if document.data is None else document.data
    if not isinstance(values, dict):
        raise document.error((), "should be a block of `NAME: value` lines.")
    for name, value in values.items():
        if not isinstance(value, str):
            raise document.error((name,), "should be one value. Put quotes around it.")
    return values
