"""Parses Lambda's payloads with msgspec, which takes half the time of the runtime's own parser.

That parsing is most of the work for a batch that the filters drop. The runtime client lets a function replace
its `marshaller` for this purpose.
"""

import json
import sys
from contextlib import suppress
from typing import Any

_JSON = "application/json"
_LARGE = 64 * 2**10
"""Bytes. A smaller payload is not worth the import."""


def parse(payload: bytes) -> Any:
    if len(payload) < _LARGE:
        return json.loads(payload)
    import msgspec

    return msgspec.json.decode(payload)


class _Marshaller:
    def __init__(self, default: Any) -> None:
        self._default = default
        self.marshal_response = default.marshal_response

    def unmarshal_request(self, request: bytes, content_type: str = _JSON) -> Any:
        if content_type == _JSON:
            # The runtime's parser then reads it, as it does half of a surrogate pair, or words the error.
            with suppress(ValueError, RecursionError):
                return parse(request)
        return self._default.unmarshal_request(request, content_type)


def install() -> None:
    """Does nothing outside Lambda, or if the function has set a marshaller of its own."""
    client = getattr(sys.modules.get("awslambdaric.lambda_runtime_client"), "LambdaRuntimeClient", None)
    default = getattr(client, "marshaller", None)
    if client and type(default).__name__ == "LambdaMarshaller":
        client.marshaller = _Marshaller(default)
