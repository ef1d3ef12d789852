"""Snowflake's SQL API, with a key pair."""

import base64
import re
import time
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import jwt
from cryptography.hazmat.primitives import serialization
from pydantic import Field, model_validator

from hubwire.core.errors import TransientError
from hubwire.core.settings import HttpUrl, StrictModel
from hubwire.plugins.services import PluginServices

Row = dict[str, str]

_DOMAIN = ".snowflakecomputing.com"
_TOKEN_SECONDS = 3000
_TIMEOUT = 50
"""Snowflake holds a request for 45 seconds before it answers 202."""


class SnowflakeSettings(StrictModel):
    account_id: str = Field(min_length=1)
    username: str
    private_key: str | None = Field(None, description="PEM text.")
    private_key_path: str | None = None
    private_key_password: str | None = None
    role: str | None = None
    warehouse: str | None = None
    platform_instance: str | None = Field(None, description="What comes before the database in URNs.")
    url: HttpUrl | None = Field(None, description="Default: the account's own address.")
    authentication_type: str | None = None
    password: str | None = None

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not (self.private_key or self.private_key_path):
            raise ValueError("Snowflake's SQL API takes no password. Set private_key or private_key_path")
        return self


def _account_and_host(account_id: str) -> tuple[str, str]:
    """The account as a token names it, without its region, and the host that serves it."""
    name = account_id.lower().removeprefix("https://").rstrip("/").removesuffix(_DOMAIN)
    # `organization.account` is SQL's spelling. A locator's region, as in `xy123.eu-west-1`, has a hyphen.
    name = re.sub(r"^(\w+)\.(?!privatelink$)(\w+(\.privatelink)?)$", r"\1-\2", name)
    # No wildcard certificate matches an underscore, so Snowflake also answers with a hyphen in its place.
    return name.partition(".")[0], name.replace("_", "-") + _DOMAIN


class SnowflakeClient:
    def __init__(self, settings: SnowflakeSettings, services: PluginServices) -> None:
        self._settings = settings
        self._services = services
        self._account, host = _account_and_host(settings.account_id)
        self._url = f"{(settings.url or f'https://{host}').rstrip('/')}/api/v2/statements"
        self._token = (0.0, "")

    def run(self, statement: str) -> list[Row]:
        """Run one statement to its end."""
        context = {
            name: value.upper() for name in ("role", "warehouse") if (value := getattr(self._settings, name))
        }
        status, reply = self._call("POST", "", {"statement": statement, "timeout": 60, **context})
        handle = quote(str(reply.get("statementHandle")), safe="")
        # 202 means still running, and the statement may yet fail.
        while status == 202:
            self._services.sleep(1)
            status, reply = self._call("GET", f"/{handle}")
        if "resultSetMetaData" not in reply:
            raise TransientError("The answer holds no result of Snowflake's. Is the account right?")
        metadata, rows = reply["resultSetMetaData"], reply["data"]
        for partition in range(1, len(metadata.get("partitionInfo", []))):
            rows += self._call("GET", f"/{handle}?partition={partition}")[1]["data"]
        return [
            dict(zip((column["name"] for column in metadata["rowType"]), row, strict=True)) for row in rows
        ]

    def _call(self, method: str, path: str, body: Any = None) -> tuple[int, dict[str, Any]]:
        headers = {
            "Authorization": f"Bearer {self._fresh_token()}",
            "X-Snowflake-Authorization-Token-Type": "KEYPAIR_JWT",
            "Content-Type": "application/json",
            "Accept": "application/json",
        }
        response = self._services.http.request(
            method, self._url + path, json=body, headers=headers, timeout=_TIMEOUT
        )
        try:
            return response.status, dict(response.json())
        except (ValueError, TypeError):
            raise TransientError("The answer is not Snowflake's. Is the account right?") from None

    def _fresh_token(self) -> str:
        now = time.time()
        if now >= self._token[0]:
            public = self._key.public_key().public_bytes(
                serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
            )
            subject = f"{self._account}.{self._settings.username}".upper()
            fingerprint = base64.b64encode(sha256(public).digest()).decode()
            claims = {
                "iss": f"{subject}.SHA256:{fingerprint}",
                "sub": subject,
                "iat": int(now),
                "exp": int(now) + _TOKEN_SECONDS,
            }
            self._token = now + _TOKEN_SECONDS - 300, jwt.encode(claims, self._key, "RS256")
        return self._token[1]

    @cached_property
    def _key(self) -> Any:
        settings, locate = self._settings, self._services.locate
        try:
            text = settings.private_key or Path(locate(settings.private_key_path) or "").read_text()
            password = settings.private_key_password.encode() if settings.private_key_password else None
            return serialization.load_pem_private_key(text.replace("\\n", "\n").encode(), password)
        except (OSError, ValueError, TypeError) as error:
            # Transient, because a corrected secret fixes it.
            raise TransientError(f"Snowflake's private key cannot be read: {error}") from None
