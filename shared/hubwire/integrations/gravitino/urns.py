"""Maps Gravitino's objects to URNs."""

import json
from dataclasses import dataclass
from hashlib import md5

from hubwire.core.aspects import entity_type, escape_urn_part
from hubwire.integrations.gravitino.client import CONTAINERS, Ref, with_dots
from hubwire.integrations.gravitino.notes import NOTE, PLATFORM
from hubwire.integrations.gravitino.settings import NAME_PARTS, PROPERTIES, GravitinoSettings


@dataclass(frozen=True)
class UrnMapper:
    settings: GravitinoSettings

    def is_mirrored(self, ref: Ref) -> bool:
        """In a mapped catalog only datasets are mirrored: the other source has its own containers."""
        if self.settings.mapping_of(ref):
            return self.settings.selects(ref) and entity_type(self.own_urn(ref)) == "dataset"
        return self.settings.selects(ref)

    def is_own(self, ref: Ref) -> bool:
        """Whether it is mirrored as an entity of its own, and not onto another source's dataset."""
        return self.settings.selects(ref) and not self.settings.mapping_of(ref)

    def urn(self, ref: Ref) -> str:
        mapped = self.settings.mapping_of(ref)
        if mapped is None or len(ref.names) != 4:
            return self.own_urn(ref)
        name = mapped.name.format_map(
            dict(zip(NAME_PARTS, ref.names, strict=True)) | {"schema": with_dots(ref.names[2])}
        )
        name = ".".join(filter(None, [mapped.platform_instance, name.lower() if mapped.lowercase else name]))
        platform = f"urn:li:dataPlatform:{mapped.platform}"
        return f"urn:li:dataset:({platform},{escape_urn_part(name)},{mapped.env or self.settings.env})"

    def own_urn(self, ref: Ref) -> str:
        env = self.settings.env
        if ref.kind in CONTAINERS:
            return f"urn:li:container:{_guid('gravitino', env, *ref.names)}"
        kind = {"model": "mlModelGroup", "version": "mlModel"}.get(ref.kind, "dataset")
        return f"urn:li:{kind}:({PLATFORM},{escape_urn_part(str(ref))},{env})"

    def note_place(self, ref: Ref) -> tuple[str, str]:
        """A URN and an aspect. A mapped dataset has a note only if an earlier release left one."""
        urn = self.urn(ref)
        if self.settings.mapping_of(ref):
            return f"urn:li:platformResource:{_guid(NOTE, urn)}", "platformResourceInfo"
        return urn, PROPERTIES[entity_type(urn)]


def _guid(*parts: str) -> str:
    return md5(json.dumps(parts).encode(), usedforsecurity=False).hexdigest()
