"""What pipeline files and sync recipes have in common."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from hubwire.config.document import Document, load_document
from hubwire.config.environments import committed_variables
from hubwire.config.models import Identity
from hubwire.config.reader import SettingsReader
from hubwire.config.variables import Variables


@dataclass(frozen=True, eq=False, repr=False)
class ConfigFile:
    NEEDS: ClassVar[str]

    document: Document
    root: Path
    """The config folder: it holds variables.yaml and plugins/."""
    variables: Variables

    @classmethod
    def load(cls, path: Path, variables: Variables) -> Self:
        root = _config_root(path)
        document = load_document(path)
        if document.data is None:
            raise document.error((), f"is empty. {cls.NEEDS}")
        committed = committed_variables(root, variables.environment_name)
        return cls(document, root, replace(variables, committed=committed))

    def with_secret(self, secret: str | None) -> Self:
        return self.with_variables(own_secret=secret)

    def with_variables(self, **changes: Any) -> Self:
        return replace(self, variables=replace(self.variables, **changes))

    @cached_property
    def _identity(self) -> Identity:
        return self.deploy_reader.read((), Identity, part=True)

    @property
    def name(self) -> str:
        return self._identity.name

    @property
    def enabled(self) -> bool:
        return self._identity.enabled

    @cached_property
    def source_type(self) -> str:
        return str(self.deploy_reader.value(("source", "type")))

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def reader(self) -> SettingsReader:
        return SettingsReader(self.document, self.variables)

    @property
    def deploy_reader(self) -> SettingsReader:
        """A reader for the settings that the template depends on. It fetches no secret."""
        return SettingsReader(self.document, self.variables.public())

    @property
    def folders(self) -> list[Path]:
        """Where a file that this one names is looked for."""
        return [self.path.absolute().parent, self.root / "plugins", self.root]

    def locate(self, name: str | None) -> str | None:
        """A file's path if one of the folders has it; otherwise the name as it is."""
        if not name or "\n" in name:
            return name
        return next((str(folder / name) for folder in self.folders if (folder / name).is_file()), name)


def _config_root(path: Path) -> Path:
    """The folder above the nearest `pipelines` or `syncs`, or else the file's own."""
    folders = path.absolute().parents
    return next(
        (folder.parent for folder in folders[:3] if folder.name in ("pipelines", "syncs")), folders[0]
    )
