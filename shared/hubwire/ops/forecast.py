"""What one action of a policy would do after a scan: now, and once the alert's `for` has passed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from hubwire.builtin.catalog_action import CatalogAction
from hubwire.builtin.messages.notifier import Notifier
from hubwire.catalog.wording import in_words
from hubwire.catalog.writer import FactChange, WriteOptions
from hubwire.core import jsonio
from hubwire.core.aspects import is_key
from hubwire.core.errors import ConfigError, PermanentError, UnavailableError
from hubwire.core.event import Event
from hubwire.core.failed_record import iso_time
from hubwire.pipeline.alerts.machine import FIRING, PENDING, RESOLVED
from hubwire.pipeline.planned_action import PlannedAction
from hubwire.pipeline.routing import Router
from hubwire.pipeline.runtime import Runtime
from hubwire.pipeline.steps import StepError
from hubwire.plugins.services import PluginServices
from hubwire.plugins.spec import Hooks

NOW, LATER = "now", "later"


class JudgedEntity(NamedTuple):
    """An entity's prepared event, and what a real scan would do to its alert."""

    event: Event
    fires: str | None
    """NOW, LATER, or None if it passes or fires already. Without `alert:`, NOW."""
    key: str = ""
    failing: bool | None = None
    since: float = 0

    def with_verdict(self, *, waited: bool) -> Event:
        """As an action that hears every verdict would get it."""
        if not self.key:
            return self.event
        state = RESOLVED if not self.failing else PENDING if self.fires == LATER and not waited else FIRING
        verdict = {"key": self.key, "firing": self.failing, "state": state}
        return self.event.replace(meta=self.event.meta | {"verdict": verdict})

    def as_firing(self, policy: str) -> Event:
        """As the other actions would get it."""
        if not self.key:
            return self.event
        alert = {"id": self.event.id, "state": FIRING, "key": self.key, "since": iso_time(self.since)}
        meta = {"alert": alert | {"reminder": 0, "change": 1}, "policy": policy}
        return self.event.replace(meta=self.event.meta | meta)


class Forecast:
    """Counts deliveries or, for an action that edits the catalog, the entities that it would change."""

    def __init__(
        self,
        runtime: Runtime,
        action: PlannedAction,
        services: PluginServices,
        on_error: Callable[[Event, str, BaseException], None],
    ) -> None:
        self._action = action
        self._router = Router(runtime)
        self._on_error = on_error
        file, ref = runtime.plan.file, action.plugin
        self.settings = ref.settings(file.reader)
        # A user's constructor may open connections, so a dry run calls it only to get at `preview`.
        self._plugin = ref.construct(file, self.settings, services) if ref.spec.previews else None
        self._hooks = ref.spec.hooks(self._plugin) if self._plugin else Hooks()
        self.counts = {NOW: 0, LATER: 0}
        self._is_digest = isinstance(self._plugin, Notifier) and bool(self.settings.digest)
        self._digests_alerts = self._is_digest and ref.spec.digests_policies and runtime.alerts is not None
        self._policy = runtime.name
        self._first_listed: Event | None = None
        self._example_lines: list[dict[str, Any]] = []
        """The lines of the first recipient's digest."""
        self._recipients: set[object] = set()
        self._unaddressed = 0
        self._example: str | None = None

    def add(self, page: list[JudgedEntity]) -> None:
        action = self._action
        if action.plugin.spec.hears_verdicts and not action.expressions:
            changed = self._changed([entity.with_verdict(waited=False) for entity in page])
            waiting = [entity.with_verdict(waited=True) for entity in page if entity.fires == LATER]
            self.counts[NOW] += len(changed)
            self.counts[LATER] += len(self._changed(waiting) - changed)
            return
        for moment in self.counts:
            firings = (entity.as_firing(self._policy) for entity in page if entity.fires == moment)
            events = [delivery for event in firings for delivery in self._deliveries(event)]
            edits = isinstance(self._plugin, CatalogAction)
            self.counts[moment] += len(self._changed(events)) if edits else self._previewed(events)

    def summary(self) -> dict[str, Any]:
        action, example = self._action, self._example
        if self._first_listed and isinstance(self._plugin, Notifier):
            example = self._plugin.preview_policy_digest(self._first_listed, self._example_lines)
        return {
            "name": action.label,
            "type": action.plugin.name,
            "counts": "entities" if isinstance(self._plugin, CatalogAction) else "deliveries",
            **self.counts,
            "recipients": len(self._recipients) or None,
            "without_recipient": self._unaddressed,
            "digest": self._is_digest,
            "example": example,
        }

    def _deliveries(self, event: Event) -> list[Event]:
        action = self._action
        try:
            items = self._router.choose(event, action)
        except StepError as error:
            self._on_error(event, f"{error.stage} of {action.label}", error.cause)
            return []
        if not action.for_each:
            return [event for _ in items]
        if not items and (not action.when or action.when.evaluate(event)):
            self._unaddressed += 1
        return [event.replace(meta=event.meta | {"item": item}) for item in items]

    def _previewed(self, events: list[Event]) -> int:
        """Write every message, since a template may fail for only some entities. Return their number."""
        hooks, count = self._hooks, 0
        if hooks.prefetch and events:
            # Each event then reads for itself, and reports the error.
            with suppress(PermanentError):
                hooks.prefetch(events)
        for event in events:
            try:
                if hooks.wants and hooks.wants(event) is not True:
                    continue
                text = self._preview(event)
                self._recipients.update(self._recipients_of(event))
            except (UnavailableError, ConfigError):
                raise
            except Exception as error:  # noqa: BLE001 - reported, as a real scan would make it a dead letter
                self._on_error(event, f"action {self._action.label}", error)
            else:
                count += 1
                self._example = self._example or text
        return count

    def _preview(self, event: Event) -> str | None:
        if not (self._digests_alerts and isinstance(self._plugin, Notifier)):
            return self._hooks.preview(event) if self._hooks.preview else None
        line, lines = self._plugin.preview_policy_line(event), self._example_lines
        if line["to"] and (not lines or lines[0]["to"][0] in line["to"]):
            self._first_listed = self._first_listed or event
            lines.append(line)
        return None

    def _recipients_of(self, event: Event) -> Iterable[object]:
        if isinstance(self._plugin, Notifier):
            recipients = self._plugin.recipients(event)
            return recipients if self._plugin.has_address_list else [recipients]
        item = event.meta.get("item")
        return (
            [] if item is None else [jsonio.dumps(item.get("urn", item) if isinstance(item, dict) else item)]
        )

    def _changed(self, events: list[Event]) -> set[str]:
        """The entities that these events would change."""
        changes: list[FactChange] = []
        if events and isinstance(self._plugin, CatalogAction):
            self._plugin.react(self._plugin.writer(WriteOptions(dry_run=True, report=changes.extend)), events)
        # Creating a tag that does not exist yet is no change of an entity in scope.
        changes = [change for change in changes if not is_key(change.aspect)]
        self._example = self._example or next(map(in_words, changes), None)
        return {change.urn for change in changes}
