"""Keeps secrets out of errors, logs and letters."""

import json
import re
from typing import Any
from urllib.parse import quote, urlsplit

MASK = "[redacted]"
_SHORTEST = 4
_SECRET_NAME = re.compile(r"token|secret|passw|pwd|key|auth|credential|signature|user.info|dsn|cookie", re.I)
_NAMES_A_PLACE = re.compile(r"(^auth|[._](arn|path|location|source))$", re.I)
_SCHEME = re.compile(r"(?:bearer|basic|token) +(.+)", re.I)


class Redactor:
    """Remembers the secrets that a pipeline has been given, and masks them in any text."""

    def __init__(self) -> None:
        self._secrets: frozenset[str] = frozenset()

    def __call__(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return text

    def add(self, secret: str) -> None:
        """Mask a value, the parts that libraries quote alone, and their escaped forms."""
        parts = {secret, secret.strip(), *_private_parts(secret)}
        if scheme := _SCHEME.fullmatch(secret):
            parts.add(scheme[1])
        forms = {
            form
            for part in parts
            if len(part) >= _SHORTEST
            for form in (part, quote(part), quote(part, safe=""), json.dumps(part)[1:-1], repr(part)[1:-1])
        }
        self._secrets |= forms

    def add_settings(self, value: Any, name: str = "") -> None:
        """Mask whatever in a block of settings has a secret's name, and all but the origin of addresses."""
        if isinstance(value, dict):
            for key, child in value.items():
                self.add_settings(child, str(key))
        elif isinstance(value, list):
            for child in value:
                self.add_settings(child, name)
        elif isinstance(value, str):
            is_secret = _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name)
            for secret in [value] if is_secret else _private_parts(value):
                self.add(secret)


def origin_of(url: str) -> str:
    """The part of an address that may be shown: a path or a user's name is often a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _private_parts(text: str) -> list[str]:
    if "://" not in text:
        return []
    try:
        url = urlsplit(text)
    except ValueError:
        return [text]
    pieces = [*url.path.split("/"), *(pair.partition("=")[2] for pair in url.query.split("&"))]
    tokens = [piece for piece in pieces if len(piece) >= 16]
    return [part for part in (url.password, url.path, url.query, *tokens) if part]
