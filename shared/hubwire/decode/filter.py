"""What a built-in filter tells the decoder, so that most records are dropped before they are decoded."""

from collections.abc import Iterable
from typing import Any, Protocol


class BuiltInFilter(Protocol):
    """A built-in filter. It does no I/O, so it runs before anything is read or counted."""

    def accepts(self, event_type: str, body: dict[str, Any]) -> bool: ...

    def may_accept(self, leading_fields: dict[str, Any]) -> bool:
        """False only if `accepts` is false for every change log with these leading fields."""

    def may_accept_some_urn(self, leading_fields: dict[str, Any]) -> bool:
        """As `may_accept`, for fields without `entityUrn`: false only if no URN would pass."""

    def required_texts(self, event_type: str) -> list[frozenset[str]]:
        """An event of this type is accepted only if, for each set, one of its values is in the set."""

    def why_not(self, event_type: str, body: dict[str, Any]) -> list[str]:
        """For an event that it does not accept: each key with the value expected and the value found."""

    def may_concern(self, known: dict[str, Any]) -> bool:
        """False only if `accepts` is false for every change of an entity that has these fields."""


def searchable_texts(screens: Iterable[BuiltInFilter], event_type: str) -> list[list[str]]:
    """An event that passes holds one text of each list, unless it has a `\\u` or `\\/` escape.

    There is no closing quote, because in JSON that is nested in a string a backslash comes first.
    """
    return [
        [f'"{text}' for text in choices]
        for screen in screens
        for choices in screen.required_texts(event_type)
        if all(text.isprintable() and '"' not in text and "\\" not in text for text in choices)
    ]
