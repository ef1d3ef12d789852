"""The `audit` action."""

import gzip
from typing import Any

from pydantic import Field

from hubwire.core import jsonio
from hubwire.core.changes import stamp_of
from hubwire.core.event import ENTITY_CHANGE, Event
from hubwire.core.failed_record import is_millis, iso_time
from hubwire.core.names import hex_digest
from hubwire.core.settings import StrictModel
from hubwire.integrations.aws.settings import AwsSettings
from hubwire.plugins.contract import Permission
from hubwire.plugins.services import PluginServices


class AuditAction:
    """Keep who changed what, and from what, as gzipped JSON Lines in S3, by date."""

    concurrency = 1
    rate = 1000

    class DeployConfig(StrictModel):
        bucket: str = Field(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
        prefix: str = Field("audit", pattern=r"^[\w.=-]+(/[\w.=-]+)*/?$")

        def permissions(self) -> list[Permission]:
            objects = f"arn:${{AWS::Partition}}:s3:::{self.bucket}/{self.prefix.rstrip('/')}/*"
            return [Permission("s3:PutObject", objects)]

    class Config(DeployConfig, AwsSettings):
        pass

    def __init__(self, config: Config, services: PluginServices) -> None:
        self._config = config
        self._services = services
        self._aws = services.aws(config.region, config.endpoint_url)
        self._days: dict[str, list[tuple[str, bytes]]] = {}

    def act(self, event: Event) -> None:
        line = self._line(event)
        self._days.setdefault(line["time"][:10], []).append((event.id, jsonio.dumps(line)))

    def flush(self) -> None:
        days, self._days = self._days, {}
        for day, entries in days.items():
            # The same events give the same key, so a retry replaces its object and adds none.
            name = hex_digest(" ".join(event_id for event_id, _ in entries))
            self._aws.call(
                "s3",
                "put_object",
                Bucket=self._config.bucket,
                Key=f"{self._config.prefix.rstrip('/')}/dt={day}/{name}.jsonl.gz",
                Body=gzip.compress(b"".join(line + b"\n" for _, line in entries), compresslevel=6, mtime=0),
                ContentType="application/gzip",
            )

    def preview(self, event: Event) -> str:
        return jsonio.dumps(self._line(event)).decode()

    def _line(self, event: Event) -> dict[str, Any]:
        body, stamp = event.body, stamp_of(event.body)
        known = is_millis(stamp.get("time"))
        if "changeType" in body:
            before, after = (
                (body.get(name) or {}).get("value") for name in ("previousAspectValue", "aspect")
            )
        else:
            kept = ("modifier", "parameters") if event.event_type == ENTITY_CHANGE else body
            detail = jsonio.dumps({key: body[key] for key in kept if key in body}).decode()
            before, after = (detail, None) if body.get("operation") == "REMOVE" else (None, detail)
        return {
            "id": event.id,
            "time": iso_time(stamp["time"] / 1000 if known else self._services.now()),
            "actor": stamp.get("actor"),
            "event_type": event.event_type,
            "entity_urn": body.get("entityUrn") or event.key,
            "subject": body.get("aspectName") or body.get("category") or body.get("relationshipType"),
            "operation": body.get("changeType") or body.get("operation") or body.get("type"),
            "before": before,
            "after": after,
        }
