"""Reads from DataHub what a pipeline's expressions and templates use, and nothing else."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from hubwire.core.changes import subject_of
from hubwire.core.errors import DecodeError
from hubwire.core.event import Event
from hubwire.core.settings import TEMPLATED
from hubwire.core.subjects import DEFINING_ASPECTS, assets_of
from hubwire.plugins.services import PluginServices

if TYPE_CHECKING:
    from hubwire.builtin.expressions.compiled import Expression
    from hubwire.config.search_source import SearchSource


class ContextReader:
    """Stands in for `enrich` in a pipeline that does not list it."""

    def __init__(self, uses: set[str], base_url: str | None, services: PluginServices) -> None:
        from hubwire.builtin.enrich.transformer import ENRICHED, EnrichTransformer

        self._uses = uses
        self._enrich = EnrichTransformer(EnrichTransformer.Config(base_url=base_url), services)
        self._enrich.provide(uses)
        self._every_event = any(path.partition(".")[0] == "entity" for path in uses)
        if not self._every_event:
            # The actions still have to look up the names for their messages.
            del services.shared[ENRICHED]

    def prefetch(self, events: list[Event]) -> None:
        self._enrich.prefetch(list(filter(self._needs_context, events)))

    def transform(self, event: Event) -> Event:
        """Add `enrich`'s fields to `meta`, without replacing those that a user's transformer has set."""
        if not self._needs_context(event):
            return event
        return event.replace(meta=self._enrich.transform(event).meta | event.meta)

    def _needs_context(self, event: Event) -> bool:
        if self._every_event:
            return True
        subject = subject_of(event.body)
        if subject is None or subject.type not in DEFINING_ASPECTS:
            return False
        if self._uses & {"check", "check.name"}:
            return True
        if "check.asset" not in self._uses and subject.type != "dataProcessInstance":
            return False
        try:
            return assets_of(event.body) == [subject]
        except DecodeError:  # The expression that needs the aspect reports it.
            return False


def context_reader(
    expressions: Iterable["Expression"],
    settings: Iterable[Any],
    services: PluginServices,
    *,
    own_entity: bool,
    scan: "SearchSource | None" = None,
) -> ContextReader | None:
    """Call it once the transformers are constructed. `settings` are those of the built-in actions.

    None if nothing has to be read, or if the pipeline's own `enrich` will read it. With `own_entity`, a
    user's transformer may supply `entity`, which is then read only if the pipeline lists `enrich`.
    `scan` is the settings of a source that scans. Its events hold only a URN, so they always get `entity`.
    """
    if not services.has_datahub:
        return None
    models = [model for model in settings if isinstance(model, BaseModel)]
    uses = {path for expression in expressions for path in expression.uses}
    uses.update(*map(_template_uses, models))
    from_datahub = {"check", "check.id", "check.name", "check.asset"}
    uses = {path for path in uses if path.partition(".")[0] == "entity" or path in from_datahub}
    if scan:
        uses.add("entity.name")
    if not uses:
        return None
    from hubwire.builtin.enrich.transformer import ENRICHED, LinkSettings

    scan_url = scan.base_url if scan else None
    if enrich := services.shared.get(ENRICHED):
        enrich.provide(uses, base_url=scan_url)
        return None
    if own_entity and not scan and not (uses := uses & from_datahub):
        return None
    action_urls = (model.base_url for model in models if isinstance(model, LinkSettings))
    return ContextReader(uses, scan_url or next(filter(None, action_urls), None), services)


def _template_uses(model: BaseModel) -> set[str]:
    uses: set[str] = set()
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if isinstance(value, BaseModel):
            uses |= _template_uses(value)
        elif value and holds_templates(field):
            from hubwire.builtin.messages.templates import template_uses

            uses |= template_uses(value)
    return uses


def holds_templates(field: FieldInfo) -> bool:
    """A setting holds templates if its annotation has TEMPLATED anywhere, as `list[Template] | None` has."""
    return TEMPLATED in field.metadata or _is_templated(field.annotation)


def _is_templated(annotation: Any) -> bool:
    return annotation is TEMPLATED or any(map(_is_templated, get_args(annotation)))
