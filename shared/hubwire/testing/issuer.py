"""A stand-in for an OpenID Connect provider."""

import time
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from hubwire.testing.servers import Reply, Request, Server, json_reply


class Provider(Server):
    def __init__(self) -> None:
        super().__init__()
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.key_id = "first"

    def token(self, **claims: Any) -> str:
        given = {"iss": self.url, "aud": "hubwire", "sub": "someone", "exp": time.time() + 600, **claims}
        payload = {name: value for name, value in given.items() if value is not None}
        return jwt.encode(payload, self._key, "ES256", {"kid": self.key_id})

    def answer(self, request: Request) -> Reply:
        if request.path == "/keys":
            key = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
            return json_reply({"keys": [{**key, "kid": self.key_id}]})
        return json_reply({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
