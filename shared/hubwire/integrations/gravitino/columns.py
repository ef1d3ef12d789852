"""Turns columns into DataHub's schema fields. The REST API gives a type as JSON, an event as text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

Type = Any
"""A type in the REST API's format: a primitive's name, or an object with a `type`."""
Parsed = Iterator[tuple[Type, int]]

_PRIMITIVE = re.compile(r"\w+(?:\([^()]*\))?(?: unsigned)?")
_NAME = re.compile("([^']+?): ")
_NULLABILITY = re.compile(r" (NOT )?NULL COMMENT ")
_MAX_STEPS = 100_000
_KINDS = {
    "Boolean": "boolean",
    "Number": "byte|short|integer|long|float|double|decimal",
    "Date": "date",
    "Time": "time|timestamp|timestamp_tz|interval_day|interval_year",
    "String": "string|char|varchar|uuid",
    "Bytes": "binary|fixed|geometry|geography",
    "Record": "struct|variant",
    "Array": "list",
    "Map": "map",
    "Union": "union",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split("|")}


def fields_of(columns: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A column `a.b` would share its path with the field `b` of a struct `a`. Only then is it quoted."""
    flattened = list(_flatten(columns, ()))
    uses = Counter(".".join(names) for names, _ in flattened)
    taken = set(uses)
    for names, column in flattened:
        kind, path = column["type"], ".".join(names)
        if uses[path] > 1 and any("." in name for name in names):
            path = ".".join(f"`{name}`" if "." in name else name for name in names)
            while path in taken:
                path = f"`{path}`"
            taken.add(path)
        name = re.split("[ (]", kind)[0] if isinstance(kind, str) else kind["type"]
        yield {
            "fieldPath": path,
            "nullable": column.get("nullable") is not False,
            **({"description": column["comment"]} if column.get("comment") else {}),
            "type": {"type": {f"com.linkedin.schema.{_KIND_OF.get(name, 'Null')}Type": {}}},
            "nativeDataType": _native(kind),
            "recursive": False,
            "isPartOfKey": False,
        }


def _flatten(
    columns: list[dict[str, Any]], parents: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    for column in columns:
        kind, names = column["type"], (*parents, column["name"])
        yield names, column
        while isinstance(kind, dict) and kind["type"] in ("list", "map"):
            kind = kind.get("elementType") or kind["valueType"]
        if isinstance(kind, dict) and kind["type"] == "struct":
            yield from _flatten(kind["fields"], names)


def _native(kind: Type) -> str:
    match kind:
        case {"type": "struct"}:
            members = (f"{field['name']}:{_native(field['type'])}" for field in kind["fields"])
            return f"struct<{','.join(members)}>"
        case {"type": "list"}:
            return f"list<{_native(kind['elementType'])}>"
        case {"type": "map"}:
            return f"map<{_native(kind['keyType'])},{_native(kind['valueType'])}>"
        case {"type": "union"}:
            return f"union<{','.join(map(_native, kind['types']))}>"
        case dict():
            text = kind.get("unparsedType") or kind.get("catalogString") or kind["type"]
            return ",".join(text) if isinstance(text, list) else str(text)
    return str(kind)


def parse_type(text: str) -> Type:
    """Parse a type from an event. Comments are not escaped, so the parser backtracks over their ends."""
    try:
        return next(kind for kind, end in _TypeParser(text).type_at(0) if end == len(text))
    except (StopIteration, RecursionError, OverflowError):
        return {"type": "unparsed", "unparsedType": text}


class _TypeParser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._steps = 0

    def type_at(self, offset: int) -> Parsed:
        self._step()
        text = self._text
        opening = re.compile(r"(struct|list|map|union)<|(unparsed|external)\(").match(text, offset)
        if opening is None:
            if matched := _PRIMITIVE.match(text, offset):
                yield matched[0], matched.end()
        elif opening[2]:
            key = "unparsedType" if opening[2] == "unparsed" else "catalogString"
            for end in self._offsets_of(")", opening.end()):
                yield {"type": opening[2], key: text[opening.end() : end]}, end + 1
        else:
            for parts, end in self._parts(opening[1], opening.end()):
                if kind := _composite(opening[1], parts):
                    yield kind, end

    def _parts(self, name: str, offset: int) -> Iterator[tuple[list[Any], int]]:
        """Parse a composite type's members without recursion, because a struct can have thousands."""
        read = self._field_at if name == "struct" else self.type_at
        parts: list[Any] = []
        choices = [read(offset)]
        while choices:
            part, end = next(choices[-1], (None, 0))
            del parts[len(choices) - 1 :]
            if part is None:
                choices.pop()
                continue
            parts.append(part)
            if closing := re.compile("(, NOT NULL)?>").match(self._text, end):
                yield list(parts), closing.end()
            elif self._text.startswith(",", end):
                choices.append(read(end + 1))

    def _field_at(self, offset: int) -> Parsed:
        text = self._text
        if not (name := _NAME.match(text, offset)):
            return
        for kind, end in self.type_at(name.end()):
            if matched := _NULLABILITY.match(text, end):
                field, start = {"name": name[1], "type": kind, "nullable": not matched[1]}, matched.end()
                if not text.startswith("'", start):
                    yield field, start
                    continue
                for quote in self._offsets_of("'", start + 1):
                    yield field | {"comment": text[start + 1 : quote]}, quote + 1

    def _offsets_of(self, character: str, offset: int) -> Iterator[int]:
        while (offset := self._text.find(character, offset)) >= 0:
            self._step()
            yield offset
            offset += 1

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise OverflowError


def _composite(name: str, parts: list[Any]) -> Type:
    match name, parts:
        case "list", [element]:
            return {"type": name, "elementType": element}
        case "map", [key, value]:
            return {"type": name, "keyType": key, "valueType": value}
        case "struct" | "union", _:
            return {"type": name, "fields" if name == "struct" else "types": parts}
    return None
