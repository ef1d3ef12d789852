"""Jinja's sandbox, with limits on time and memory, of which Jinja has none.

Each operation is charged for its operands before it runs. The few that can give much more than they
are given, such as `center` and `**`, are also checked for what they would add.
"""

import json
import math
import re
import time
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, ValuesView
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from functools import wraps
from operator import length_hint
from types import GeneratorType
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, nodes, pass_context
from jinja2.meta import find_undeclared_variables
from jinja2.parser import Parser
from jinja2.runtime import Context, Macro
from jinja2.sandbox import MAX_RANGE, ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from hubwire.builtin.expressions.filters import by_owner, date
from hubwire.builtin.expressions.usage import OptionalFields, checked_paths
from hubwire.builtin.messages.rich import OwnText, mention

EVENT_DEPENDENT_ERRORS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)

MAX_STEPS = 500_000
MAX_CPU_SECONDS = 2
MAX_CHARACTERS = 32_000_000
MAX_GROWTH = 1_000_000
MAX_DIGITS = 1000

_ITEM = 16
"""What an item of a list counts as, in characters."""
_LARGEST_NUMBER = 10**MAX_DIGITS
_TOO_MANY_DIGITS = f"a number has more than {MAX_DIGITS:,} digits"
_CONSTANT_TIME_FILTERS = frozenset({"attr", "count", "d", "default", "first", "last", "length"})
_PERCENT_FIELD = re.compile(r"%(?:%|(?:\(.*?\))?([-+#*. \d]*))", re.DOTALL)
_REPEATS: dict[str, Callable[[Any], int]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill", "to_bytes"), lambda _: 1),
    **dict.fromkeys(("batch", "slice"), lambda _: _ITEM),
    "round": lambda _: MAX_GROWTH // MAX_DIGITS,
    "expandtabs": lambda text: str(text).count("\t" if isinstance(text, str) else "\\t"),
    "indent": lambda text: len(str(text).splitlines()) + 1,
    "tojson": lambda value: _size(value) // _ITEM,
}
"""How often a filter or a method repeats the width that it is given, by its subject."""


class LimitError(Exception):
    """The message names the limit that a template went over."""


@pass_context
def _own_text(context: Any, text: str) -> str:
    # Inside `{% autoescape %}`, Jinja escapes all output that is not Markup.
    return Markup(_charge(text)) if context.eval_ctx.autoescape else OwnText(_charge(text))


class _Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._characters = 0
        self._cpu_deadline = time.thread_time() + MAX_CPU_SECONDS

    def spend(self, characters: int) -> None:
        self._steps += 1
        self._characters += characters
        if self._steps > MAX_STEPS:
            raise LimitError(f"it takes more than {MAX_STEPS:,} steps")
        if self._characters > MAX_CHARACTERS:
            raise LimitError(f"it handles more than {MAX_CHARACTERS:,} characters")
        if self._steps % 64 == 0 and time.thread_time() > self._cpu_deadline:
            raise LimitError(f"it takes more than {MAX_CPU_SECONDS} seconds of CPU")


_budget: ContextVar[_Budget] = ContextVar("template_budget")


@contextmanager
def limited() -> Iterator[None]:
    """Compile or render one template in here. Raises LimitError."""
    token = _budget.set(_Budget())
    try:
        yield
    except RecursionError:
        raise LimitError("it nests too deeply") from None
    finally:
        _budget.reset(token)


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self) -> None:
        # The optimizer would work out constant expressions while it compiles.
        super().__init__(undefined=StrictUndefined, optimized=False)
        self.filters |= {"as_json": _as_json, "by_owner": by_owner, "date": date, "mention": mention}
        self.filters = {
            name: function if name in _CONSTANT_TIME_FILTERS else _limited_filter(name, function)
            for name, function in self.filters.items()
        }
        self.filters["_charge"] = pass_context(lambda _, value: _charge(value))
        self.filters["_own"] = _own_text
        self.filters["_value"] = pass_context(lambda _, value: "" if value is None else _charge(value))
        self.filters["_each"] = pass_context(lambda _, items: _each(items, lambda _: 0))
        self.globals["range"] = _range
        self.policies["json.dumps_kwargs"] = {"sort_keys": True, "allow_nan": False}

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `aspect.values` means the field, not the dict's method.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _budget.get().spend(_size(left) + _size(right))
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            if abs(left) > 1 and right > MAX_DIGITS / math.log10(abs(left)):
                raise LimitError(_TOO_MANY_DIGITS)
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            if isinstance(repeated, str | bytes | list | tuple):
                _grow((times - 1) * _size(repeated))
        elif operator == "%" and isinstance(left, str | bytes):
            _grow(_percent_growth(str(left), right))
        return _checked_number(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, Macro):
            _budget.get().spend(0)
            return super().call(context, function, *args, **kwargs)
        name, subject = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        subject = subject if isinstance(subject, str | bytes | int) else None
        args = tuple(list(arg) if isinstance(arg, GeneratorType) else arg for arg in args)
        # Jinja passes a loop's and a block's variables along with every call in them.
        named = {key: value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")}
        _charge([subject, *args, *named.values()])
        if name == "join" and args:
            _grow(_growth(name, args[0], (subject,), {}))
        else:
            _grow(_growth(name, subject, args, named))
        return _checked_number(super().call(context, function, *args, **kwargs))

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (format_text := super().wrap_str_format(value)) is None:
            return None

        def checked(*args: Any, **kwargs: Any) -> str:
            named = args[0] if value.__name__ == "format_map" and args else kwargs
            _ChargeFields(self).vformat(value.__self__, args, named)
            return format_text(*args, **kwargs)

        return checked


class _ChargeFields(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        _grow(_sum_of_numbers(format_spec))
        return super().format_field(_charge(value), format_spec)


class _ChargeSyntax(NodeTransformer):
    """Charges for what Jinja has no hook for: loops, output, `~`, and literal lists and dicts."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_each", node.iter)
        elif isinstance(node, nodes.Output):
            node.nodes = [
                _through("_own" if isinstance(child, nodes.TemplateData) else "_value", child)
                for child in node.nodes
            ]
        elif isinstance(node, nodes.Concat):
            node.nodes = [_through("_charge", child) for child in node.nodes]
        elif (
            isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and getattr(node, "ctx", "load") == "load"
        ):
            return _through("_charge", node)
        return node


def _as_json(value: Any) -> str:
    def fail(missing: Any) -> Any:
        # Turning an undefined value into text raises the error that names it.
        return str(missing) if isinstance(missing, Undefined) else asdict(missing)

    return json.dumps(value, default=fail, allow_nan=False)


def _through(filter_name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, filter_name, [], [], None, None, lineno=node.lineno)


def _limited_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters are given the context or the environment before their subject.
    start = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def limited_filter(*args: Any, **kwargs: Any) -> Any:
        subject, *rest = args[start:]
        if name in ("join", "sum") and isinstance(subject, GeneratorType):
            subject = list(subject)
        _charge([subject, *rest, *kwargs.values()])
        _grow(_growth(name, subject, tuple(rest), kwargs))
        result = function(*args[:start], subject, *rest, **kwargs)
        return _each(result, _size) if isinstance(result, GeneratorType) else _checked_number(result)

    return limited_filter


def _growth(name: str, subject: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> int:
    """About how many characters a filter or a method would add to its subject."""
    given = [*args, *kwargs.values()]
    if not given:
        return 0
    numbers = [abs(value) for value in given if isinstance(value, int)]
    texts = sum(len(value) for value in given if isinstance(value, str | bytes))
    match name:
        case _ if name in _REPEATS:
            return _REPEATS[name](subject) * (sum(numbers) + texts)
        case "format":
            return _percent_growth(str(subject), kwargs or args)
        case "join":
            return length_hint(subject) * _size(kwargs.get("d", args[0] if args else ""))
        case "replace" if len(given) > 1:
            old, new = kwargs.get("old", given[0]), kwargs.get("new", given[min(len(args), 1)])
            if not isinstance(subject, bytes):
                subject, old, new = str(subject), str(old), str(new)
            return int(subject.count(old) * (len(new) - len(old)))
        case "date":
            return _sum_of_numbers(" ".join(_PERCENT_FIELD.findall(re.sub("%[_^]+", "%", str(given[0])))))
        case "translate" if isinstance(given[0], dict):
            return len(subject) * (max(map(_size, given[0].values()), default=1) - 1)
        case "wordwrap" | "urlize":
            return _size(subject) * max(texts - 1, 0)
        case "sum" if any(isinstance(value, list | tuple) for value in given):
            return length_hint(subject) ** 2 // _ITEM  # Adding lists copies the total for each of them.
        case "generate_lorem_ipsum":
            return 100 * _ITEM * math.prod(number or 1 for number in numbers)
    return 0


def _percent_growth(text: str, values: Any) -> int:
    widths = _PERCENT_FIELD.findall(text)
    growth = _sum_of_numbers(" ".join(widths))
    if isinstance(values, Mapping):
        return growth + (len(widths) - 1) * max(map(_size, values.values()), default=0)
    if isinstance(values, tuple) and any("*" in width for width in widths):
        return growth + sum(abs(value) for value in values if isinstance(value, int))
    return growth


def _sum_of_numbers(text: str) -> int:
    return sum(int(digits.lstrip("0")[:20] or 0) for digits in re.findall(r"\d+", text))


def _size(value: Any) -> int:
    """About a value's length as text. Counting stops at the limit, since a value may contain itself."""
    size, pending = 0, [value]
    while pending and size <= MAX_CHARACTERS:
        value = pending.pop()
        if isinstance(value, str | bytes):
            size += len(value)
        elif isinstance(value, int):
            size += value.bit_length() // 3
        elif isinstance(value, dict):
            size += _ITEM * len(value)
            pending += [*value, *value.values()]
        elif isinstance(value, list | tuple | set | ItemsView | ValuesView):
            size += _ITEM * len(value)
            pending += value
        elif isinstance(value, range):
            size += _ITEM * len(value)
        elif type(value) is Namespace:
            pending.append(value._Namespace__attrs)
    return size


def _charge(value: Any) -> Any:
    _budget.get().spend(_size(value))
    return value


def _grow(characters: int) -> None:
    if characters > MAX_GROWTH:
        raise LimitError(f"one operation adds more than {MAX_GROWTH:,} characters")
    if characters > 0:
        _budget.get().spend(characters)


def _each(items: Iterable[Any], size: Callable[[Any], int]) -> Iterator[Any]:
    budget = _budget.get()
    for item in items:
        budget.spend(size(item))
        yield item


def _checked_number(value: Any) -> Any:
    if isinstance(value, int) and abs(value) >= _LARGEST_NUMBER:
        raise LimitError(_TOO_MANY_DIGITS)
    return value


def _range(*args: int) -> range:
    if (numbers := range(*args))[MAX_RANGE:]:
        raise LimitError(f"a range has more than {MAX_RANGE:,} numbers")
    return numbers


_SANDBOX = Sandbox()


def parse_template(source: str) -> nodes.Template:
    with limited():
        return _SANDBOX.parse(source)


def parse_expression(source: str) -> nodes.Expr:
    with limited():
        parser = Parser(_SANDBOX, source, state="variable")
        expression = parser.parse_expression()
    if not parser.stream.eos:
        raise TemplateSyntaxError(f"unexpected {parser.stream.current.value!r}", parser.stream.current.lineno)
    return expression


def compile_tree(tree: nodes.Template, kind: str) -> tuple[Template, set[str], frozenset[str]]:
    """The template, its variables, and the dotted paths that it reads. Errors call it `kind`."""
    with limited():
        _ChargeSyntax().visit(OptionalFields().visit(tree))
        tree.set_environment(_SANDBOX)
        template, names = _SANDBOX.from_string(tree), find_undeclared_variables(tree)
    return template, names, checked_paths(tree, names, kind)
