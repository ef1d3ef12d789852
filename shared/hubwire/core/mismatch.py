"""Why a value is not the one that was expected."""

import json
from typing import Any, NamedTuple

ABSENT: Any = object()


class Mismatch(NamedTuple):
    key: str
    expected: Any
    actual: Any = ABSENT

    def __str__(self) -> str:
        return f"{self.key}: expected {shown(self.expected)}, found {shown(self.actual)}"


def shown(value: Any, longest: int = 300) -> str:
    text = "nothing" if value is ABSENT else json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
