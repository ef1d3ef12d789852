"""What a plugin's class declares. No other module looks at a plugin's attributes."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel

from hubwire.core.retry import RetryPolicy

if TYPE_CHECKING:
    from hubwire.plugins.api_settings import SourceApiSettings

Method = Callable[..., Any] | None
LATEST_API = 2
"""A class says with `hubwire_api` which version of the contract it is written for."""
DEFAULT_RATE = 5


class LoadError(Exception):
    """A plugin cannot be loaded. The caller adds the file, line and key that name it."""


@dataclass(frozen=True, eq=False, repr=False)
class PluginKind:
    name: str
    method: str
    """The one method that every plugin of this kind has."""
    optional: tuple[str, ...]
    """The other attributes that mean something for this kind."""
    built_in: Mapping[str, str]
    """`module:Class` within the hubwire package, by name."""
    first_api: int = 1
    """The version of the contract in which a user could first write this kind."""


class Hooks(NamedTuple):
    """The optional parts of a constructed plugin. They may depend on its settings."""

    wants: Method = None
    why_not: Method = None
    prefetch: Method = None
    preview: Method = None
    flush: Method = None
    wind_up: Method = None
    shut_down: Method = None
    rate_limit: float | None = None
    retries: RetryPolicy = RetryPolicy()
    send_once: bool = False
    gone: Method = None
    removal_cap: Method = None
    close: Method = None
    test_connection: Method = None
    writers: int = 1


class PluginSpec(NamedTuple):
    """A plugin's description, built once from its class. docs/plugins.md explains each attribute."""

    kind: PluginKind
    name: str
    cls: type[Any]
    built_in: bool
    api: int
    methods: frozenset[str]
    """The optional methods that it has."""
    ignored: Mapping[str, str]
    """A warning for each attribute that has a known name, but is not what Hubwire means by it."""
    config: type[BaseModel] | None = None
    deploy_config: type[BaseModel] | None = None
    api_settings: "type[SourceApiSettings] | None" = None
    wraps: type[Any] | None = None
    """For an adapter: the daemon's plugin that it runs."""
    rate: float = DEFAULT_RATE
    concurrency: int = 1
    send_once: bool = False
    produces: tuple[str, ...] = ()
    produces_any: bool = False
    default_event_types: tuple[str, ...] = ()
    event_types: tuple[str, ...] = ()
    category: str | None = None
    unused_routes: tuple[str, ...] = ()
    ignored_settings: Mapping[str, str] = {}
    needs_datahub: bool = False
    writes_datahub: bool = False
    keeps_journal: bool = False
    needs_sdk: bool = False
    needs_daemon: bool = False
    compares_all: bool = False
    check_file: Method = None
    file_permissions: Method = None
    sweep: Callable[[Any], int] | None = None
    """For a built-in action whose work outlasts its events. It is called with the action every minute, and
    returns how much of that work is unfinished."""
    hears_verdicts: bool = False
    """For a built-in action that shows a policy's state. Without `when` and `for_each`, it is given every
    event that a scan judges, with `meta.verdict`, and not only those that change an alert."""
    digests_policies: bool = False
    """For a built-in action that can send one digest for a whole scan."""
    copies_events: bool = False
    """For a built-in action that writes what an event holds, and tells by watermarks that it is old."""

    @classmethod
    def of(cls, kind: PluginKind, name: str, plugin: type[Any], *, built_in: bool) -> "PluginSpec":
        """Raise LoadError if the class lacks its kind's method, or has a wrong value in `_STRICT`."""
        # A built-in filter has the methods of BuiltInFilter instead.
        if not built_in and not callable(getattr(plugin, kind.method, None)):
            call = f"{kind.method}({'' if kind.method == 'read' else 'event'})"
            raise LoadError(f"{plugin.__name__} is no {kind.name}: it has no method {call}.")
        declared: dict[str, Any] = {}
        if built_in:
            # Built-in plugins are written to be thread-safe; a user's may not be.
            declared["concurrency"] = 16
            declared |= {key: getattr(plugin, key) for key in _BUILT_IN_ONLY if hasattr(plugin, key)}
        api = LATEST_API if built_in else _api_of(plugin, kind)
        ignored: dict[str, str] = {}

        def accepts(owner: str, attribute: str, fault: str | None) -> bool:
            if fault and (built_in or attribute in _STRICT):
                raise LoadError(f"{owner}.{attribute} {fault}.")
            if fault:
                ignored[attribute] = f"{owner}.{attribute} is ignored, because it {fault}."
            elif not _is_in_api(attribute, api):
                ignored[attribute] = (
                    f"{owner}.{attribute} is ignored. If it is meant for Hubwire, "
                    f"add `hubwire_api = {LATEST_API}` to {plugin.__name__}."
                )
            return attribute not in ignored

        for attribute in kind.optional:
            value = getattr(plugin, attribute, None)
            per_instance = inspect.isdatadescriptor(value) or isinstance(value, cached_property)
            if value is None or (per_instance and attribute in Hooks.__annotations__):
                continue
            needs_self = inspect.isfunction(inspect.getattr_static(plugin, attribute, None))
            if not accepts(plugin.__name__, attribute, _fault(attribute, value, needs_self=needs_self)):
                continue
            if attribute in _NAME_LISTS:
                declared[attribute] = (value,) if isinstance(value, str) else tuple(value)
            else:
                declared[_FIELDS.get(attribute, attribute)] = value
        methods = frozenset(key for key in kind.optional if key in declared and key not in _TYPES)
        declared.setdefault("event_types", declared.get("default_event_types", ()))
        if is_model(config := getattr(plugin, "Config", None)):
            declared["config"] = config
        for model in filter(None, map(declared.get, ("deploy_config", "config"))):
            for attribute in _SETTINGS_METHODS:
                if hasattr(model, attribute):
                    fault = _fault(attribute, getattr(model, attribute))
                    accepts(f"{plugin.__name__}.{model.__name__}", attribute, fault)
        fields = {key: value for key, value in declared.items() if key in cls.__annotations__}
        return cls(kind, name, plugin, built_in, api, methods, ignored, **fields)

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.cls) or ""

    @property
    def models(self) -> list[type[BaseModel]]:
        return [model for model in (self.deploy_config, self.config) if model]

    @property
    def previews(self) -> bool:
        return "preview" in self.methods

    @property
    def batches(self) -> bool:
        return "flush" in self.methods

    @property
    def backfills(self) -> bool:
        return "backfill" in self.methods

    @property
    def warnings(self) -> Iterator[str]:
        """Attributes that Hubwire ignores although they look like ones that it knows."""
        name = self.cls.__name__
        yield from self.ignored.values()
        yield from _near_misses(name, self.cls, ("Config", *self.kind.optional))
        if "Config" in dir(self.cls) and not self.config:
            yield f"{name}.Config is ignored, because it is not a StrictModel."
        for misplaced in _near_names("permissions", _public_names(self.cls)):
            yield f"{name}.{misplaced} is ignored. IAM grants come from {name}.Config.permissions()."
        for model in self.models:
            yield from _near_misses(f"{name}.{model.__name__}", model, (*_SETTINGS_METHODS, "needs_enrich"))

    def model_with(self, attribute: str) -> type[BaseModel] | None:
        """DeployConfig, or else Config, if it has this method or property. A setting does not count."""
        models = [] if attribute in self.ignored else self.models
        return next((model for model in models if hasattr(model, attribute)), None)

    def hooks(self, plugin: object) -> Hooks:
        """The instance's hooks. An attribute of another type, such as `self.retries = 3`, is ignored."""
        names = {name for name in self.kind.optional if name in Hooks._fields and _is_in_api(name, self.api)}
        if not self.needs_daemon:
            # These are the adapter's hooks. A user's method of the same name is not to be called.
            names -= {"wind_up", "shut_down"}
        values: dict[str, Any] = {key: getattr(plugin, key, None) for key in names}
        if "send_once" in values:
            values["send_once"] = bool(values["send_once"])
        return Hooks(**{key: value for key, value in values.items() if not _fault(key, value)})


def _api_of(plugin: type[Any], kind: PluginKind) -> int:
    api = getattr(plugin, "hubwire_api", kind.first_api)
    if type(api) is not int or not 1 <= api <= LATEST_API:
        raise LoadError(
            f"{plugin.__name__}.hubwire_api is {api!r}, but this release knows versions 1 to {LATEST_API}."
        )
    return max(api, kind.first_api)


def _is_in_api(attribute: str, api: int) -> bool:
    """A plugin that is older than a hook may use the hook's name for something of its own."""
    return api == LATEST_API or attribute in _API_1


def _fault(attribute: str, value: Any, *, needs_self: bool = False) -> str | None:
    """Why Hubwire cannot use this value, as the end of a sentence about the attribute."""
    is_valid, expected = _TYPES.get(attribute, (callable, "a method"))
    if not is_valid(value):
        return f"should be {expected}, not {value!r}"
    if needs_self and attribute in ("check_file", "file_permissions"):
        return "should be a static method or a class method"
    if arguments := _ARGUMENTS.get(attribute):
        try:
            inspect.signature(value).bind(*(["self"] if needs_self else []), *arguments)
        except (TypeError, ValueError):
            return f"should take ({', '.join(arguments)})"
    return None


def is_model(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def _is_name_list(value: object) -> bool:
    return isinstance(value, list | tuple | set | frozenset) and all(isinstance(name, str) for name in value)


def _is_names(value: object) -> bool:
    return isinstance(value, str) or _is_name_list(value)


def _public_names(cls: type[Any]) -> list[str]:
    return sorted(
        name for name in set(dir(cls)) - set(dir(BaseModel) if is_model(cls) else ()) if name[0] != "_"
    )


def _near_names(name: str, candidates: Iterable[str]) -> list[str]:
    import difflib

    return difflib.get_close_matches(name, list(candidates), n=1, cutoff=0.8)


def _near_misses(owner: str, cls: type[Any], known: tuple[str, ...]) -> Iterator[str]:
    names = _public_names(cls)
    for name in (name for name in names if name not in known):
        for meant in _near_names(name, set(known) - set(names)):
            yield f"{owner}.{name} is ignored. Did you mean {meant}?"


_Rule = tuple[Callable[[Any], bool], str]
_NAME_LISTS = ("produces", "default_event_types", "event_types", "unused_routes")
_FLAGS = (
    "send_once produces_any needs_datahub writes_datahub keeps_journal needs_sdk needs_daemon compares_all"
)
_TYPES: dict[str, _Rule] = {
    **dict.fromkeys(_FLAGS.split(), (lambda value: value in (True, False), "True or False")),
    **dict.fromkeys(
        ("rate", "rate_limit"), (lambda value: type(value) in (int, float) and value > 0, "a number above 0")
    ),
    **dict.fromkeys(
        ("concurrency", "writers"), (lambda value: type(value) is int and value > 0, "a whole number above 0")
    ),
    **dict.fromkeys(("produces", "default_event_types"), (_is_names, "a list of names")),
    **dict.fromkeys(("event_types", "unused_routes"), (_is_name_list, "a list of names")),
    **dict.fromkeys(("DeployConfig", "ApiSettings"), (is_model, "a StrictModel class")),
    "wraps": (lambda value: isinstance(value, type), "a class"),
    "category": (lambda value: isinstance(value, str), "text"),
    "ignored_settings": (lambda value: isinstance(value, Mapping), "a dict of reasons by setting"),
    "retries": (lambda value: isinstance(value, RetryPolicy), "a hubwire.RetryPolicy"),
}
"""The test of each attribute, and its wording. Any attribute that is not listed is a method."""
_ARGUMENTS = {
    "wants": ("event",),
    "why_not": ("event",),
    "prefetch": ("events",),
    "backfill": ("writer", "urns", "concerns"),
    "check_file": ("file", "reader", "at"),
    "file_permissions": ("reader", "at"),
}
"""What each hook is called with."""
_STRICT = {
    *("rate", "concurrency", "send_once", "produces", "produces_any", "default_event_types"),
    *("needs_datahub", "writes_datahub", "keeps_journal", "needs_sdk", "needs_daemon"),
    *("permissions", "undeployable"),
}
"""A wrong value of these is an error. Never add a name: a user's plugin may already use it otherwise."""
_API_1 = {*_STRICT, "preview", "flush", "wraps"}
"""The attributes that every plugin may have. A hook that is added after a release needs a new LATEST_API."""
_BUILT_IN_ONLY = ("sweep", "hears_verdicts", "digests_policies", "copies_events")
_FIELDS = {"DeployConfig": "deploy_config", "ApiSettings": "api_settings"}
_SETTINGS_METHODS = ("permissions", "undeployable", "datahub_writes")
