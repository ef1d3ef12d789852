"""The base of every block of settings."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator


class StrictModel(BaseModel):
    """Settings that refuse unknown keys, so that a typo is an error and not a default."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        # A cold start pays only for the models that its pipeline uses.
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        # YAML reads a key whose children are all commented out as null.
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


def http_url(text: str) -> str:
    # The text is left out of these messages, because a webhook's address is often its secret.
    text = text.strip()
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not text.isprintable():
        raise ValueError("should be an address like https://host/path")
    return text


def secure_url(text: str) -> str:
    parts = urlsplit(text := http_url(text))
    if parts.scheme != "https" and parts.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ValueError("should be an https address")
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (name and name.isascii() and name.isprintable()) or set(name) & set(' "(),/:;<=>?@[\\]{}'):
            raise ValueError(f"{name!r} is not a header name")
        if not (value.strip().isascii() and value.strip().isprintable()):
            raise ValueError(f"the value of {name} should be one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def seconds_in(duration: Any) -> float:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", str(duration).strip().lower())
    if not parts:
        raise ValueError("should be a length of time like 30m, 12h or 7d")
    return float(parts[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[parts[2]]


Duration = Annotated[float, BeforeValidator(seconds_in)]
HttpUrl = Annotated[str, AfterValidator(http_url)]
SecureUrl = Annotated[str, AfterValidator(secure_url)]
"""Plain HTTP only on loopback."""
Headers = Annotated[dict[str, str], AfterValidator(_headers)]
OneOrMore = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
AnyCase = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
"""For a Literal of upper-case words."""
TEMPLATED = object()
"""In `Annotated`, marks a setting whose `{{ }}` is filled in. `validate` warns of `{{ }}` in any other."""
