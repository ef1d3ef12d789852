"""The api and sync functions of one stack, with stores and KMS in moto and people from a stand-in issuer."""

import json

import boto3

from hubwire.handlers.api import ApiHandler
from tests.support.cloud import call
from tests.support.scheduled import Scheduled

GROUPS = {"admin": ["hubwire-admins"], "member": ["hubwire-members"]}


def merged(value, changes):
    """`changes` are by dotted path."""
    value = json.loads(json.dumps(value))
    for path, new in changes.items():
        *parents, key = path.split(".")
        block = value
        for parent in parents:
            block = block.setdefault(parent, {})
        block[key] = new
    return value


def new_sync(rawtree, datahub):
    return {
        "name": "raw",
        "enabled": True,
        "source": {"type": "rawtree", "url": rawtree.url, "token": rawtree.key, "platform_instance": "acme"},
        "destination": {"url": datahub.url, "token": datahub.token},
    }


class Managed(Scheduled):
    def __init__(self, deployed, cli, monkeypatch, provider, rawtree, datahub, gravitino):
        self._provider = provider
        self.settings = {
            "HUBWIRE_OIDC_ISSUER": provider.url,
            "HUBWIRE_OIDC_CLIENT_ID": "hubwire",
            "HUBWIRE_TOKEN_KEY": boto3.client("kms").create_key()["KeyMetadata"]["Arn"],
            "HUBWIRE_ALLOWED_ORIGINS": f"{rawtree.url}, {datahub.url},{gravitino.url}/",
        }
        self.body = new_sync(rawtree, datahub)
        deployed.project.config.mkdir(parents=True, exist_ok=True)
        super().__init__(deployed, cli, monkeypatch)

    def restart(self, **settings):
        self.environment |= self.settings | settings
        self.api = ApiHandler(self.environment, self.clock)
        super().restart()

    def token(self, who):
        return who and self._provider.token(sub=f"id-{who}", email=f"{who}@example.com", groups=GROUPS[who])

    def __call__(self, method, path, body=None, who="admin"):
        return call(self.api, method, f"/api/v1{path}", body, self.token(who))

    def create(self, changes=None):
        return self("POST", "/syncs", merged(self.body, changes or {}))

    def edit(self, changes=None):
        """As the form does: read, change and send back, with blank tokens."""
        read = self("GET", "/syncs/raw").json
        return self(
            "PUT", "/syncs/raw", merged(read["settings"] | {"revision": read["revision"]}, changes or {})
        )

    @property
    def status(self):
        return self("GET", "/syncs/raw").json.get("status")

    @property
    def stored(self):
        return json.dumps(boto3.client("dynamodb").scan(TableName="state")["Items"])


def fields_of(answer):
    assert answer.status == 422, answer.text
    return {one["field"]: one["message"] for one in answer.json["fields"]}
