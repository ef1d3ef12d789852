"""Expressions, as in `when`, `for_each` and `alert`: what stands between `{{` and `}}` in a template."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from functools import cache
from typing import Any

from jinja2 import ChainableUndefined, TemplateError, TemplateSyntaxError, Undefined, nodes
from jinja2.runtime import Context

from hubwire.builtin.expressions.usage import path_of
from hubwire.builtin.expressions.variables import VARIABLES, values_of
from hubwire.builtin.messages.sandbox import (
    EVENT_DEPENDENT_ERRORS,
    LimitError,
    compile_tree,
    limited,
    parse_expression,
)
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        expression = parse_expression(text)
        self._negated = isinstance(expression, nodes.Not)
        self._path = path_of(expression.node if isinstance(expression, nodes.Not) else expression)
        tree = nodes.Template([nodes.Assign(nodes.Name("_result", "store"), expression, lineno=1)], lineno=1)
        # `uses` are the dotted paths that it reads, such as `entity.domain.owners`.
        self._template, self.names, self.uses = compile_tree(tree, "an expression")
        # A trial without an event finds the limits that an expression breaks by itself.
        with suppress(TemplateError, *EVENT_DEPENDENT_ERRORS):
            self._run(dict.fromkeys(self.names, ChainableUndefined()))

    def evaluate(self, event: Event) -> Any:
        """Its value, as plain JSON values. Raises PermanentError, which names a missing field."""
        try:
            if self._path and (value := _follow(self._path, event)) is not _MISSING:
                return not value if self._negated else value
            return self._run(values_of(self.names, event))
        except LimitError as error:
            raise PermanentError(f"The expression `{self.text}` is over a limit: {error}.") from None
        except (TemplateError, *EVENT_DEPENDENT_ERRORS) as error:
            raise PermanentError(f"The expression `{self.text}` cannot be evaluated: {error}.") from None

    def _run(self, values: dict[str, Any]) -> Any:
        # `Template.new_context` merges the globals through a ChainMap, which is slow.
        sandbox = self._template.environment
        context = Context(sandbox, {**sandbox.globals, **values}, None, {})
        with limited():
            for _ in self._template.root_render_func(context):
                pass
            return _plain(context.vars["_result"])


@cache
def compile_expression(text: str) -> Expression:
    """Raises ValueError, with a message that follows the setting's name."""
    if text.lstrip().startswith("{{"):
        raise ValueError("is an expression, not a template. Leave out the {{ and }}.")
    try:
        return Expression(text)
    except TemplateSyntaxError as error:
        raise ValueError(f"is not a valid expression: {error.message}") from None
    except LimitError as error:
        raise ValueError(f"is over a limit for expressions: {error}") from None


_MISSING = object()


def _follow(path: list[str], event: Event) -> Any:
    """Most expressions only name a field, and need no sandbox. It still words the error for a missing one."""
    value = VARIABLES[path[0]](event)
    if value is None or is_dataclass(value):
        return _MISSING
    for field in path[1:]:
        value = value.get(field, _MISSING) if isinstance(value, dict) else _MISSING
    return value


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Undefined):
        # A missing field raises here. `a if b` without an `else` does not, and has no value.
        return str(value) or None
    if isinstance(value, dict):
        return {key: _plain(child) for key, child in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, Iterator) or hasattr(value, "__len__"):
        return [_plain(child) for child in value]
    raise TypeError(f"it gives a {type(value).__name__}, which is not a JSON value")
