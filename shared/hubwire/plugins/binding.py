"""A plugin as one file uses it: its spec together with its settings."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from hubwire.config.document import Document, KeyPath
from hubwire.config.file import ConfigFile
from hubwire.config.reader import SettingsReader
from hubwire.core.errors import ConfigError, Problem, UnavailableError, describe
from hubwire.core.sync_run import SyncError, SyncSource
from hubwire.plugins.contract import Permission, Services
from hubwire.plugins.registry import find_source
from hubwire.plugins.spec import LoadError, PluginSpec

if TYPE_CHECKING:
    from hubwire.config.fargate import FargateSettings
    from hubwire.config.sync_file import SyncFile


class PluginRef(NamedTuple):
    spec: PluginSpec
    document: Document
    at: KeyPath
    """Where its settings are. Empty for a filter that the action implies."""
    checked: Any = None
    """Its Config as far as it can be known offline: a value from a secret is still `${...}`."""
    implied: Mapping[str, Any] = {}
    """Settings that the file leaves out, and that the rest of it implies in place of their defaults."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def built_in(self) -> bool:
        return self.spec.built_in

    @property
    def type_at(self) -> KeyPath:
        return *self.at[:-1], "type"

    @property
    def warnings(self) -> list[Problem]:
        """Warnings about a user's plugin class. A test makes sure that built-in ones have none."""
        texts = () if self.built_in else self.spec.warnings
        return [self.document.problem(self.type_at, text) for text in texts]

    def settings(self, reader: SettingsReader) -> Any:
        if not self.at:
            return self.checked
        if not self.spec.config:
            return reader.value(self.at)
        settings = reader.read(self.at, self.spec.config)
        return settings.model_copy(update=self.implied) if self.implied else settings

    def declared(self, file: ConfigFile, attribute: str) -> Any:
        """A method or property of its settings, or None. DeployConfig's needs no other setting to be set."""
        model = self.spec.model_with(attribute)
        if model and model is self.spec.deploy_config:
            return getattr(file.deploy_reader.read(self.at, model, part=True), attribute)
        return getattr(self.checked, attribute) if model and self.checked is not None else None

    def task(self, file: ConfigFile) -> "tuple[str, FargateSettings] | None":
        """For a built-in action that starts tasks: the module that they run, and their size."""
        return self.declared(file, "task") if self.built_in else None

    def sends_envelope(self, file: ConfigFile) -> bool:
        """Whether it is a built-in action that sends the envelope as it is, and reads nothing in it."""
        return self.built_in and bool(self.declared(file, "sends_envelope"))

    def permissions(self, file: ConfigFile) -> list[Permission]:
        if self.spec.file_permissions:
            return list(self.spec.file_permissions(file.deploy_reader, self.at))
        method = self.declared(file, "permissions")
        needed = method() if method else []
        needed = list(needed) if isinstance(needed, list | tuple | set | Iterator) else [None]
        if not all(isinstance(permission, Permission) for permission in needed):
            raise self.document.error(self.type_at, "permissions() should return a list of Permission.")
        return needed

    def open(self, file: ConfigFile, services: Services) -> Any:
        """Construct the plugin with its settings as they are now."""
        return self.construct(file, self.settings(file.reader), services)

    def construct(self, file: ConfigFile, settings: Any, services: Services) -> Any:
        cls = self.spec.cls
        try:
            return cls() if cls.__init__ is object.__init__ else cls(settings, services)
        except (UnavailableError, ConfigError, SyncError):
            raise
        except (Exception, SystemExit) as error:
            call = ".create" if self.spec.wraps else "(config, services)"
            message = f"{cls.__name__}{call} raised {type(error).__name__}: {describe(error)}"
            raise self.document.error(self.at[:-1], file.variables.redactor(message)) from error


def bind(
    file: ConfigFile, at: KeyPath, reader: SettingsReader, load: Callable[[], PluginSpec | None]
) -> PluginRef | None:
    """Load the plugin of the `{type, config}` block at a path, and check its settings."""
    try:
        spec = load()
    except LoadError as error:
        raise file.document.error((*at, "type"), file.variables.redactor(str(error))) from None
    at = (*at, "config")
    return PluginRef(spec, file.document, at, reader.check(at, spec.config)) if spec else None


def source_plugin(file: "SyncFile", reader: SettingsReader | None = None) -> PluginRef | None:
    """None for a source of DataHub's SDK. Without a reader, variables may be unset."""
    reader = reader or SettingsReader(file.document, replace(file.variables.offline(), allow_unset=True))
    return bind(file, ("source",), reader, lambda: find_source(file.source_type, file.folders))


def open_source(ref: PluginRef, file: ConfigFile, services: Services) -> SyncSource:
    return _SourceWithDefaults(ref.spec, ref.open(file, services))


class _SourceWithDefaults:
    """A sync's source, with the optional methods that it lacks."""

    def __init__(self, spec: PluginSpec, source: SyncSource) -> None:
        self._name = spec.name
        self._source = source
        hooks = spec.hooks(source)
        self.writers = hooks.writers
        self.gone = hooks.gone
        self.removal_cap = hooks.removal_cap or (lambda: None)
        self.close = hooks.close or (lambda succeeded: None)
        self.test_connection = hooks.test_connection or self._untested
        self.preview = hooks.preview

    def __getattr__(self, name: str) -> Any:
        """`read`, and what the API asks of some sources, such as `columns`."""
        return getattr(self._source, name)

    def _untested(self) -> None:
        raise SyncError(f"The {self._name} source has no test of its own. Try `sync run --dry-run`.")
