"""`${NAME}` in a setting. The syntax is the daemon's, through the library that it uses."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import expandvars

from hubwire.config.environments import ENV_VARIABLE, environment_in
from hubwire.core.redaction import Redactor

_REFERENCE = re.compile(r"(?<!\\)\$\{aws:([^}]*)\}")
_NAME = re.compile(r"(?<!\\)\$\{([A-Za-z_]\w*)")
_MISSING_DASH = re.compile(r"\$\{(\w+):[A-Za-z_/]")
_LOOPBACK = re.compile(r"\blocalhost\b|\b127\.0\.0\.1\b|\[::1\]")
_PLACEHOLDER = "_HUBWIRE_REFERENCE_"


class VariableError(Exception):
    """The message is completed with the file, line and key of the setting."""


class DeferredError(Exception):
    """The value cannot be known now, and that is no mistake."""


class Reference(NamedTuple):
    """`${aws:secret:ID#key}` or `${aws:ssm:/path}`."""

    service: str
    name: str
    key: str | None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        service, _, rest = text.partition(":")
        name, _, key = rest.partition("#")
        if service not in ("secret", "ssm") or not re.fullmatch(r"[\w/+=.@:!-]+", name) or ":-" in rest:
            raise VariableError("write ${aws:secret:ID#key} or ${aws:ssm:/path}, with no default.")
        return cls(service, name, key or None)


class Secrets(Protocol):
    def fetch(self, reference: Reference) -> str | None:
        """The value; None if the secret has no such key. Raises UnavailableError."""


@dataclass(frozen=True, eq=False, repr=False)
class Variables:
    """Looks a name up in the environment, then in the variables files, then in the pipeline's own secret."""

    environment: Mapping[str, str]
    committed: Mapping[str, str] = field(default_factory=dict)
    redactor: Redactor = field(default_factory=Redactor)
    secrets: Secrets | None = None
    """If None, values that need a secret are deferred."""
    own_secret: str | None = None
    deployed: bool = False
    allow_unset: bool = False
    source: str | None = "the environment"
    """What `environment` is, for messages. None where only variables.yaml counts."""

    @classmethod
    def for_stack(cls, environment: str | None = None) -> "Variables":
        """Variables for the template, which must be the same whoever builds it."""
        return cls({ENV_VARIABLE: environment} if environment else {}, allow_unset=True, source=None)

    @property
    def environment_name(self) -> str | None:
        """Such as `staging`, which `--env` chose. None if only variables.yaml counts."""
        return environment_in(self.environment)

    @property
    def file_name(self) -> str:
        """Where a value belongs, for messages."""
        return f"variables.{name}.yaml" if (name := self.environment_name) else "variables.yaml"

    def offline(self) -> "Variables":
        """For checking a file before its settings are used: fetches nothing."""
        return replace(self, secrets=None, deployed=False)

    def public(self) -> "Variables":
        """Variables for settings that shape the stack, which may not come from a secret."""
        return replace(self, secrets=None, deployed=False, own_secret=None, allow_unset=False)

    def expand(self, text: str) -> str:
        braced = "${" in text and "}" in text
        if not braced and not text.startswith("$"):
            return text
        references = references_in(text)
        numbers = iter(range(len(references)))
        template = _REFERENCE.sub(lambda _: f"${{{_PLACEHOLDER}{next(numbers)}}}", text)
        unset: list[str] = []

        def look_up(name: str) -> str | None:
            if name.startswith(_PLACEHOLDER):
                return self._required(references[int(name.removeprefix(_PLACEHOLDER))])
            value = None if name.startswith("EXPANDVARS_") else self._value(name)
            if not value:
                unset.append(name)
            return value

        try:
            result: str = expandvars.expand(template, nounset=True, environ=_Lookup(look_up))
        except (expandvars.UnboundVariable, expandvars.ParameterNullOrNotSet) as error:
            if not braced:
                return text
            if self.allow_unset:
                raise DeferredError from None
            raise VariableError(self._how_to_set(str(error.args[0]).partition(":")[0])) from None
        except expandvars.ExpandvarsException:
            raise VariableError(r"write ${NAME} or ${NAME:-default}, or \$ for a dollar sign.") from None
        for name in set(_MISSING_DASH.findall(text)).intersection(unset):
            raise VariableError(f"{name} is not set, and its default lacks a dash: ${{{name}:-default}}.")
        if self.deployed and unset and _LOOPBACK.search(result):
            raise VariableError(
                f"{self._how_to_set(unset[-1])} Its default, localhost, is of no use on Lambda."
            )
        return result

    def _value(self, name: str) -> str | None:
        value = self.environment.get(name, self.committed.get(name))
        if value is not None:
            self.redactor.add_settings(value, name)
        elif self.own_secret:
            value = self._fetch(Reference("secret", self.own_secret, name))
        return value

    def _required(self, reference: Reference) -> str:
        value = self._fetch(reference)
        if value is None:
            raise VariableError(f"{reference.name} has no key {reference.key}.")
        return value

    def _fetch(self, reference: Reference) -> str | None:
        if self.secrets is None:
            raise DeferredError
        value = self.secrets.fetch(reference)
        if value:
            self.redactor.add(value)
        return value

    def _how_to_set(self, name: str) -> str:
        if self.own_secret:
            return f"{name} is not set. Add it to {self.file_name} or to the secret {self.own_secret}."
        if self.source is None:
            return (
                f"{name} is not set in {self.file_name}. Only that file counts here, not the environment, "
                "so that everyone builds the same stack."
            )
        return f"{name} is not set. Set it in {self.source} or in {self.file_name}."


def references_in(text: str) -> list[Reference]:
    return [Reference.parse(match) for match in _REFERENCE.findall(text)]


def names_in(text: str) -> set[str]:
    return set(_NAME.findall(_REFERENCE.sub("", text))) | set(re.findall(r"^\$([A-Za-z_]\w*)", text))


class _Lookup(Mapping[str, str]):
    """The mapping that expandvars wants, filled on demand so that only a needed secret is fetched."""

    def __init__(self, look_up: Callable[[str], str | None]) -> None:
        self._look_up = look_up
        self._assigned: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        value = self._assigned.get(name) or self._look_up(name)
        if value is None:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: str) -> None:
        self._assigned[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._assigned)

    def __len__(self) -> int:
        return len(self._assigned)
