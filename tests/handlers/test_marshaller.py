"""Payloads go through the marshaller of AWS's own runtime client, as they do in Lambda."""

import json

import pytest
from awslambdaric.lambda_runtime_client import LambdaRuntimeClient
from awslambdaric.lambda_runtime_exception import FaultException
from awslambdaric.lambda_runtime_marshaller import LambdaMarshaller

from hubwire.handlers.pipeline import PipelineHandler
from hubwire.testing import wire
from tests.support.project import Context, counts, tags

JSON = "application/json"
PADDING = b" " * 100_000


@pytest.fixture
def default(monkeypatch):
    monkeypatch.setattr(LambdaRuntimeClient, "marshaller", LambdaMarshaller())
    return LambdaRuntimeClient.marshaller


def test_a_large_batch_is_delivered_without_the_runtimes_parser(default, recording_pipeline):
    seen = recording_pipeline(lambda event: None)
    handler = PipelineHandler({"HUBWIRE_PIPELINE": "alerts"})
    default.unmarshal_request = None
    marshaller = LambdaRuntimeClient("127.0.0.1:0").marshaller
    payload = json.dumps(wire.msk_event(tags(*["orders"] * 500))).encode()
    reply, _ = marshaller.marshal_response(handler(marshaller.unmarshal_request(payload, JSON), Context()))
    assert (json.loads(reply), seen) == (counts(delivered=500), list(range(500)))


@pytest.mark.parametrize("padding", [b"", PADDING], ids=["small", "large"])
@pytest.mark.parametrize(
    "payload",
    [
        b'{"offset": 9223372036854775807, "larger": 123456789012345678901234567890, "part": 0.1}',
        b'{"headers": [{"\\ud83d": [1, -1]}]}',
        '{"topic": "région 😀", "again": 1, "again": 2}'.encode(),
        b"[1e999]",
    ],
)
def test_a_payload_is_read_as_the_runtime_reads_it(default, payload, padding):
    PipelineHandler({})
    read = LambdaRuntimeClient.marshaller.unmarshal_request(payload + padding, JSON)
    assert repr(read) == repr(default.unmarshal_request(payload, JSON))


@pytest.mark.parametrize("payload", [b'{"records":', b'"\xff"', b"[" * 100_000], ids=["cut", "bytes", "deep"])
def test_a_broken_payload_gets_the_runtimes_error(default, payload):
    PipelineHandler({})
    with pytest.raises(FaultException) as raised:
        LambdaRuntimeClient.marshaller.unmarshal_request(payload + PADDING, JSON)
    assert raised.value.exception_type == "Runtime.UnmarshalError"


def test_a_payload_of_another_type_stays_bytes(default):
    PipelineHandler({})
    assert LambdaRuntimeClient.marshaller.unmarshal_request(b"{}", "text/plain") == b"{}"


def test_a_functions_own_marshaller_is_kept(monkeypatch):
    class Own(LambdaMarshaller):
        pass

    monkeypatch.setattr(LambdaRuntimeClient, "marshaller", own := Own())
    PipelineHandler({})
    assert LambdaRuntimeClient.marshaller is own
