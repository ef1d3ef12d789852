"""Users' Jinja templates, in a sandbox. What they give is plain text, or plain JSON values."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from hubwire.builtin.expressions.variables import values_of
from hubwire.core import jsonio
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.settings import TEMPLATED

if TYPE_CHECKING:
    import jinja2

_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\{\{|\}\}).)*)\}\}", re.DOTALL)


@cache
def _compiled(source: str) -> tuple["jinja2.Template", set[str], frozenset[str]]:
    """The template, its variables, and the dotted paths that it reads."""
    # Jinja is imported only where it is used, so that a pipeline without templates starts sooner.
    from hubwire.builtin.messages.sandbox import compile_tree, parse_template

    return compile_tree(parse_template(source), "a template")


@cache
def _checked(source: str) -> str:
    import jinja2

    from hubwire.builtin.messages.sandbox import EVENT_DEPENDENT_ERRORS, LimitError, limited

    try:
        template, names, _ = _compiled(source)
        # A trial without an event finds the limits that a template breaks by itself.
        with limited(), suppress(jinja2.TemplateError, *EVENT_DEPENDENT_ERRORS):
            template.render(dict.fromkeys(names, jinja2.ChainableUndefined()))
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"is not a valid template, on its line {error.lineno}: {error.message}") from None
    except LimitError as error:
        raise ValueError(f"is over a limit for templates: {error}") from None
    return source


def check_json(value: Any) -> Any:
    return _each_text(value, _checked)


def template_uses(structure: Any) -> set[str]:
    """The dotted paths, such as `entity.owners`, that the templates in a structure read."""
    used: set[str] = set()
    _each_text(structure, lambda source: used.update(_compiled(source)[2]))
    return used


def shows_names(structure: Any) -> bool:
    """Whether any template in the structure uses `sentence` or `actor`, which show display names."""
    return any(path.partition(".")[0] in ("sentence", "actor") for path in template_uses(structure))


Template = Annotated[str, AfterValidator(_checked), TEMPLATED]


def render(source: str, event: Event) -> str:
    return "".join(render_parts(source, event))


def render_parts(source: str, event: Event) -> list[str]:
    """The output in order, with the template's own text as OwnText, apart from the values put into it."""
    from jinja2 import TemplateError

    from hubwire.builtin.messages.sandbox import EVENT_DEPENDENT_ERRORS, LimitError, limited

    try:
        template, names, _ = _compiled(source)
        with limited():
            return list(template.generate(values_of(names, event)))
    except (TemplateError, *EVENT_DEPENDENT_ERRORS) as error:
        raise PermanentError(f"The template cannot be filled in: {error}.") from None
    except LimitError as error:
        raise PermanentError(f"The template is over a limit: {error}.") from None


def render_json(structure: Any, event: Event) -> Any:
    """Fill in each text of a structure. One that is a single `{{ expression }}` keeps its value's type."""

    def fill(source: str) -> Any:
        if whole := _ONE_EXPRESSION.fullmatch(source):
            return jsonio.loads(render(f"{{{{ ({whole[1].strip('-')}) | as_json }}}}", event))
        return render(source, event)

    return _each_text(structure, fill)


def _each_text(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {str(key): _each_text(child, change) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(child, change) for child in value]
    return change(value) if isinstance(value, str) else value
