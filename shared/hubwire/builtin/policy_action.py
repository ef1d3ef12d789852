"""The base class of the actions that show a policy's verdicts in the catalog."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from hubwire.builtin.catalog_action import CatalogAction
from hubwire.catalog.ledger import AT_ONCE
from hubwire.catalog.record import OwnershipRecord
from hubwire.catalog.writer import CatalogWriter, WriteOptions
from hubwire.core.errors import PermanentError
from hubwire.core.event import Event
from hubwire.core.parallel import chunks


class PolicyAction(CatalogAction):
    """Gets every entity's verdict at each scan, so the next scan repairs a missed or failed write."""

    rate = 50
    hears_verdicts = True

    def react(self, writer: CatalogWriter, events: list[Event]) -> None:
        """Acknowledge each written chunk: after a refusal, the engine retries the other events singly."""
        refusals = []
        for chunk in chunks(events, AT_ONCE):
            try:
                self._show(writer, chunk)
            except PermanentError as error:
                refusals.append(error)
            else:
                for event in chunk:
                    self._services.acknowledge(event)
        if refusals:
            raise refusals[0]

    def leftovers(self, is_seen: Callable[[str], bool]) -> Iterator[str]:
        """The entities that a complete scan did not see, and that still have a value from this action."""
        ledger = self.writer(WriteOptions()).ledger
        for urns in chunks((urn for urn in ledger.entities() if not is_seen(urn)), AT_ONCE):
            records = ledger.read(urns)
            yield from (urn for urn in urns if given_aspects(records[urn], ledger.author.name))

    @abstractmethod
    def _show(self, writer: CatalogWriter, events: list[Event]) -> None:
        """Write these events' verdicts to DataHub."""


def given_aspects(record: OwnershipRecord, writer: str) -> set[str]:
    """The aspects in which a writer has a value, or a write whose outcome is not known."""
    return {
        name
        for name, aspect in record.aspects.items()
        if any(writer in line.writers for line in aspect.lines.values())
        or any(intent.writer == writer for intent in aspect.intents)
    }
