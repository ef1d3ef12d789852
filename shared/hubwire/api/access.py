"""Who is calling, and what they may do."""

import hmac
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from hubwire.api.replies import RefusalError
from hubwire.clients.oidc import Issuer
from hubwire.core.errors import UnavailableError

Role = Literal["member", "admin"]
EVERYONE = "*"

log = logging.getLogger("hubwire")
_audit = logging.getLogger("hubwire.audit")
# Whatever the level of the other logs.
_audit.setLevel(logging.INFO)


@contextmanager
def asking_issuer() -> Iterator[None]:
    """The cause of an outage goes only to the log, because the caller may be anyone."""
    try:
        yield
    except UnavailableError as error:
        log.error("%s", error)
        message = "The sign-in service (the issuer) is not answering as it should. Try again in a moment."
        raise RefusalError(503, f"{message} Hubwire's log has the cause.") from None


@dataclass(frozen=True)
class Person:
    subject: str
    name: str
    role: Role

    def audit(self, action: str, target: str, **details: Any) -> None:
        """Write a change to the audit log. Pass the names of settings, never their values."""
        entry = {"author": self.name, "subject": self.subject, "action": action, "target": target, **details}
        _audit.info("%s: %s %s", self.name, action, target, extra={"audit": entry})


@dataclass(frozen=True)
class Oidc:
    issuer: Issuer
    client_id: str
    audiences: list[str]
    scope: str
    groups_claim: str
    admin_group: str
    member_group: str

    def person(self, token: str) -> Person:
        with asking_issuer():
            claims = self.issuer.claims(token, [self.client_id, *self.audiences])
        if not claims.get("sub"):
            raise RefusalError(401, "The token names no subject.")
        name = claims.get("email") or claims.get("preferred_username") or claims["sub"]
        claimed = self._groups(claims)
        groups = [EVERYONE, *(claimed or [])]
        if self.admin_group not in groups and self.member_group not in groups:
            if claimed is None:
                raise RefusalError(
                    403,
                    f"The token has no claim {self.groups_claim}. Have the issuer add it, or set "
                    "OidcGroupsClaim to the claim that lists a person's groups or roles.",
                )
            wanted = f"{self.admin_group} nor {self.member_group}"
            raise RefusalError(403, f"The token's claim {self.groups_claim} holds neither {wanted}.")
        return Person(str(claims["sub"]), str(name), "admin" if self.admin_group in groups else "member")

    def _groups(self, claims: dict[str, Any]) -> list[Any] | None:
        """None if the claim is absent."""
        # A dot is part of the name in Auth0's claims, and a step down in Keycloak's.
        claim: Any = claims
        for step in [self.groups_claim] if self.groups_claim in claims else self.groups_claim.split("."):
            claim = claim.get(step) if isinstance(claim, dict) else None
        return claim if isinstance(claim, list | None) else [claim]


@dataclass(frozen=True)
class Gate:
    oidc: Oidc | None
    local_token: str | None = None
    """The token that `hubwire serve` printed. Its holder is an admin."""

    def admit(self, token: str, needed: Role) -> Person:
        if self.local_token and hmac.compare_digest(
            token.encode(errors="replace"), self.local_token.encode()
        ):
            return Person("local", "local", "admin")
        if self.oidc is None:
            raise RefusalError(401, "The token is not the one that `hubwire serve` printed.")
        person = self.oidc.person(token)
        if needed == "admin" and person.role != "admin":
            raise RefusalError(403, f"Only members of {self.oidc.admin_group} may do this.")
        return person
