"""DataHub's Avro layouts, built from their differences. Only names, order and types matter on the wire."""

from typing import Any

Schema = dict[str, Any]

VERSIONS = ("0.10", "0.12", "0.13", "1.2", "1.5")
"""The first release seen with each layout of the change log."""

_MXE = "com.linkedin.pegasus2avro.mxe."
_STAMP = "com.linkedin.pegasus2avro.common.AuditStamp"
_TEXTS = {"type": "map", "values": "string"}


def _record(name: str, /, **fields: Any) -> Schema:
    entries = [
        {
            "name": key,
            "type": kind,
            **({"default": None} if isinstance(kind, list) and kind[0] == "null" else {}),
        }
        for key, kind in fields.items()
        if kind is not None
    ]
    return {"type": "record", "name": name, "fields": entries}


def _optional(kind: Any, present: bool = True) -> list[Any] | None:
    return ["null", kind] if present else None


def platform_event() -> Schema:
    return _record(
        _MXE + "PlatformEvent",
        header=_record(_MXE + "PlatformEventHeader", timestampMillis="long"),
        name="string",
        payload=_record(_MXE + "GenericPayload", value="bytes", contentType="string"),
    )


def change_log(version: str = VERSIONS[-1]) -> Schema:
    def since(first: str) -> bool:
        return VERSIONS.index(version) >= VERSIONS.index(first)

    text = _optional("string")
    stamp = _record(_STAMP, time="long", actor="string", impersonator=text, message=text)
    header = _record(
        "com.linkedin.events.KafkaAuditHeader",
        time="long",
        server="string",
        instance=text,
        appName="string",
        messageId={"type": "fixed", "name": "com.linkedin.events.UUID", "size": 16},
        auditVersion=_optional("int"),
        fabricUrn=text,
        clusterConnectionString=text,
    )
    system = _record(
        _MXE + "SystemMetadata",
        lastObserved=["long", "null"],
        runId=["string", "null"],
        lastRunId=["string", "null"] if since("0.12") else None,
        pipelineName=_optional("string", since("0.12")),
        registryName=text,
        registryVersion=text,
        properties=_optional(_TEXTS),
        version=_optional("string", since("0.13")),
        schemaVersion=_optional("long", since("1.5")),
        aspectCreated=_optional(stamp, since("1.2")),
        aspectModified=_optional(_STAMP, since("1.2")),
    )
    changes = ["UPSERT", "CREATE", "UPDATE", "DELETE", "PATCH", "RESTATE", *["CREATE_ENTITY"] * since("0.13")]
    return _record(
        _MXE + "MetadataChangeLog",
        auditHeader=_optional(header),
        entityType="string",
        entityUrn=text,
        entityKeyAspect=_optional(_record(_MXE + "GenericAspect", value="bytes", contentType="string")),
        changeType={
            "type": "enum",
            "name": "com.linkedin.pegasus2avro.events.metadata.ChangeType",
            "symbols": changes,
        },
        aspectName=text,
        aspect=_optional(_MXE + "GenericAspect"),
        systemMetadata=_optional(system),
        headers=_optional(_TEXTS, since("0.13")),
        previousAspectValue=_optional(_MXE + "GenericAspect"),
        previousSystemMetadata=_optional(_MXE + "SystemMetadata"),
        created=_optional(_STAMP if since("1.2") else stamp),
    )
