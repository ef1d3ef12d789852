"""The demo's pipelines: their files, and stores that look as they might after a week in production."""

import json
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from hubwire.core.deadline import Clock
from hubwire.core.failed_record import FailedRecord
from hubwire.core.outcome import Failure, Outcome
from hubwire.core.record import Record, place_of, record_id
from hubwire.pipeline.alerts.machine import FIRING, PENDING
from hubwire.pipeline.alerts.store import AlertStore
from hubwire.pipeline.control import Control
from hubwire.pipeline.history import OutcomeHistory
from hubwire.pipeline.parked_causes import ParkedCauses
from hubwire.pipeline.scores import Score, store_score
from hubwire.stores.base import Stores
from hubwire.stores.failures import FailureStore
from hubwire.testing import wire

_HOUR, _DAY = 3600, 86_400
_KAFKA = "source: {type: kafka}\n"
_DATAHUB = "datahub: {server: 'https://datahub.example.com', token: '${DATAHUB_TOKEN}'}\n"
_SLACK = "type: slack, config: {bot_token: '${SLACK_TOKEN}', default_channel: '#data'}"
_WEBHOOK = "type: webhook, config: {url: 'https://hooks.example.com/catalog'}"
_FILES = {
    "pii_alerts": f"""{_KAFKA}{_DATAHUB}
filters: [{{type: match, config: {{env: PROD, where: {{category: TAG, modifier: 'urn:li:tag:PII'}}}}}}]
transform: [{{type: enrich}}]
actions:
  - {{name: tell, {_SLACK}}}
  - {{name: record, {_WEBHOOK}}}
""",
    "schema_changes": f"""{_KAFKA}{_DATAHUB}
filters: [{{type: match, config: {{env: PROD, where: {{aspectName: schemaMetadata}}}}}}]
transform: [{{type: enrich, config: {{downstream: {{hops: 3}}}}}}]
actions: [{{name: teams, when: columns.breaking, for_each: entity.downstream | by_owner, {_SLACK}}}]
""",
    "failed_checks": f"""{_KAFKA}
filters: [{{type: match, config: {{entity_type: [assertion, incident]}}}}]
alert: {{key: check.id, firing: check.failing, for: 10m, repeat: 1d}}
actions: [{{name: page, type: pagerduty, config: {{routing_key: '${{PAGERDUTY_KEY}}'}}}}]
""",
    "jira_tickets": f"""{_KAFKA}
filters: [{{type: match, config: {{where: {{category: TAG, operation: ADD}}}}}}]
action:
  type: jira
  config: {{url: 'https://jira.example.com', username: bot, api_token: '${{JIRA_TOKEN}}', project: GOV}}
""",
    "production_standards": f"""source: {{type: search, config: {{every: 1d, env: PROD}}}}
{_DATAHUB}
alert: {{firing: not (entity.owners and entity.description and entity.domain), for: 3d, repeat: 7d}}
actions: [{{name: mark, type: label, config: {{tags: ['urn:li:tag:Incomplete']}}}}]
""",
    "audit_export": f"{_KAFKA}options: {{failure_mode: THROW}}\naction: {{{_WEBHOOK}}}\n",
    "glossary_sync": f"{_KAFKA}action: {{{_WEBHOOK}}}\n",
    "legacy_webhook": f"enabled: false\n{_KAFKA}action: {{{_WEBHOOK}}}\n",
    "owner_digest": f"{_KAFKA}options: {{retry_cuont: 3}}\naction: {{{_SLACK}}}\n",
}
_TABLES = [
    f"{database}.{table}"
    for database in ("sales", "billing", "support")
    for table in ("orders", "customers", "invoices", "refunds", "contacts")
]
_NO_CHANNEL = Failure("action", "PermanentError", "Slack refused the message: channel_not_found")
_TOO_LARGE = Failure(
    "action", "PermanentError", "POST https://hooks.example.com answered 413: the body exceeds 64 KiB"
)
_BAD_ID = Failure(
    "action", "PermanentError", "POST https://hooks.example.com answered 422: unknown row 9007199254740993"
)
_NOT_AN_EVENT = Failure("decode", "DecodeError", "The value is neither framed Avro nor JSON.")
_JIRA_DOWN = Failure("action", "TransientError", "POST https://jira.example.com answered 503: maintenance", 4)
_FORBIDDEN = Failure("action", "PermanentError", "POST https://hooks.example.com answered 403: key expired")


class DemoPipelines:
    def __init__(self, folder: Path, stores: Callable[[str], Stores]) -> None:
        self._folder = folder
        self._stores = stores
        self._clock = Clock()
        self._now = self._clock.now()
        self._random = random.Random(0)

    def populate(self) -> None:
        (self._folder / "pipelines").mkdir()
        for name, text in _FILES.items():
            (self._folder / f"pipelines/{name}.yaml").write_text(f"name: {name}\n{text}")
        self._dead_letters("pii_alerts")
        self._outage("jira_tickets")
        self._stop("audit_export")
        self._policy("production_standards")
        self._alerts("failed_checks")
        self._traffic("schema_changes")
        Control(self._stores("glossary_sync").state, "glossary_sync").pause(self._now - 5 * _HOUR)
        self._traffic("glossary_sync", idle_for=5 * _HOUR)

    def _dead_letters(self, name: str) -> None:
        big_number = wire.tag_event("billing.ledger") | {"parameters": {"rowId": 9_007_199_254_740_993}}
        (plain_text,) = wire.records([b"hello, this is not an event"], first=9000)
        letters = [
            *self._letters(name, _NO_CHANNEL, range(230), action="tell"),
            *self._letters(name, _TOO_LARGE, range(230, 248), action="record"),
            _letter(name, _BAD_ID, self._now - 900, 8000, big_number)._replace(action="record"),
            FailedRecord(name, record_id(plain_text), _NOT_AN_EVENT, self._now - 600, plain_text),
        ]
        list(FailureStore(name, self._stores(name)).dead_letter(letters))
        self._traffic(name, letters, Outcome.DEAD_LETTERED)

    def _outage(self, name: str) -> None:
        stores, letters = self._stores(name), list(self._letters(name, _JIRA_DOWN, range(37), over=2 * _HOUR))
        list(FailureStore(name, stores).park(letters))
        ParkedCauses(stores.state, name, self._clock).note(_JIRA_DOWN, None)
        self._traffic(name, letters, Outcome.PARKED, idle_for=2 * _HOUR)

    def _stop(self, name: str) -> None:
        letter = _letter(name, _FORBIDDEN, self._now - 1500, 48_211, wire.tag_event("sales.orders"))
        control = Control(self._stores(name).state, name)
        control.stop_at(letter.id, place_of(letter.record), letter.failure, letter.failed_at)
        self._traffic(name, idle_for=1500)

    def _policy(self, name: str) -> None:
        state, failing = self._stores(name).state, 140
        history = OutcomeHistory(state, name, self._clock)
        for days_ago in range(29, -1, -1):
            time, entities = self._now - _HOUR - days_ago * _DAY, 420 - days_ago
            failing = max(failing - self._random.randint(-2, 11), len(_TABLES)) if days_ago else len(_TABLES)
            store_score(state, name, Score(str(days_ago), time, entities - failing, failing, 0))
            history.add({int(time): Counter({Outcome.DELIVERED: entities})})
        for number, table in enumerate(_TABLES):
            urn, owners = wire.dataset_urn(table), [{"urn": None, "name": f"{table.split('.')[0]} team"}]
            about = {"urn": urn, "name": table, "owners": owners if number % 3 else []}
            self._open_alert(name, urn, (number + 1) * _DAY, wait=3 * _DAY, about=about)

    def _alerts(self, name: str) -> None:
        for check, age in (
            ("orders-freshness", 5 * _HOUR),
            ("invoices-volume", 2400),
            ("refunds-nulls", 120),
        ):
            self._open_alert(name, f"urn:li:assertion:{check}", age, wait=600, about={})
        self._traffic(name)

    def _open_alert(
        self, name: str, key: str, age: float, *, wait: float, about: Mapping[str, object]
    ) -> None:
        opened = partial(replace, state=FIRING if age > wait else PENDING, id=key, since=self._now - age)
        AlertStore(self._stores(name).state, name).change(key, opened, lambda _: {"about": about})

    def _letters(
        self,
        name: str,
        failure: Failure,
        offsets: range,
        *,
        action: str | None = None,
        over: float = 6 * _HOUR,
    ) -> Iterator[FailedRecord]:
        for number, offset in enumerate(offsets):
            failed_at = self._now - over + (over - 1200) * number / len(offsets)
            event = wire.tag_event(self._random.choice(_TABLES))
            yield _letter(name, failure, failed_at, offset, event)._replace(action=action)

    def _traffic(
        self,
        name: str,
        letters: list[FailedRecord] | None = None,
        outcome: Outcome = Outcome.PARKED,
        *,
        idle_for: float = 0,
    ) -> None:
        """A week of events, busier by day than by night. Each of `letters` adds one `outcome`."""
        buckets: dict[int, Counter[Outcome]] = {}
        for time in range(int(self._now - 7 * _DAY), int(self._now - idle_for), 300):
            load = (1.2 + math.sin(time / _DAY * math.tau)) * self._random.uniform(0.5, 1.5)
            buckets[time] = Counter({Outcome.DELIVERED: round(4 * load), Outcome.FILTERED: round(90 * load)})
        for letter in letters or []:
            buckets.setdefault(int(letter.failed_at), Counter())[outcome] += 1
        OutcomeHistory(self._stores(name).state, name, self._clock).add(buckets)


def _letter(
    name: str, failure: Failure, failed_at: float, offset: int, event: dict[str, object]
) -> FailedRecord:
    record: Record = wire.records([wire.platform_value(event)], first=offset)[0]
    schema = json.dumps(wire.SCHEMAS[wire.PLATFORM_EVENT_ID])
    return FailedRecord(
        name, record_id(record), failure, failed_at, record, schema, asset=str(event["entityUrn"])
    )
