"""The stores on DynamoDB, SQS and S3."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hubwire.clients.aws import Aws, AwsError
from hubwire.core import jsonio
from hubwire.core.deadline import Clock
from hubwire.core.errors import PermanentError, UnavailableError
from hubwire.core.parallel import chunks, in_order
from hubwire.stores.base import MAX_MESSAGES, Key, Order, QueueMessage, StateItem, Stores, Value

_CONCURRENCY = 32
"""As many calls as a client has connections."""
_MAX_KEYS = 100
_LONGEST_TEXT = 390_000
"""An item holds 400 KB, so a longer value is compressed."""
_DEPTHS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]


def aws_stores(aws: Aws, clock: Clock, *, table: str, retry_url: str, dead_url: str, bucket: str) -> Stores:
    return Stores(
        DynamoState(aws, table, clock),
        SqsQueue(aws, retry_url),
        SqsQueue(aws, dead_url),
        S3Blobs(aws, bucket),
        concurrency=_CONCURRENCY,
    )


class DynamoState:
    def __init__(self, aws: Aws, table: str, clock: Clock) -> None:
        self._aws = aws
        self._table = table
        self._clock = clock

    def get(self, key: Key) -> StateItem:
        reply = self._call("get_item", TableName=self._table, Key=_key(key), ConsistentRead=True)
        return self._entry(reply["Item"]) if "Item" in reply else StateItem({})

    def get_many(self, keys: Sequence[Key]) -> dict[Key, StateItem]:
        items = {}
        for batch in chunks(dict.fromkeys(keys), _MAX_KEYS):
            request = {self._table: {"Keys": list(map(_key, batch)), "ConsistentRead": True}}
            # DynamoDB answers in part when the reply grows large, and raises when it can give nothing.
            while request:
                reply = self._call("batch_get_item", RequestItems=request)
                for item in reply["Responses"].get(self._table, []):
                    items[item["pk"]["S"], item["sk"]["S"]] = self._entry(item)
                request = reply.get("UnprocessedKeys")
        return items

    def values(self, partition: str) -> Iterator[Value]:
        query = {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": partition}}}
        for page in self._aws.pages(
            "dynamodb", "query", "ExclusiveStartKey", TableName=self._table, ConsistentRead=True, **query
        ):
            yield from filter(None, (self._entry(item).value for item in page["Items"]))

    def _entry(self, item: dict[str, Any]) -> StateItem:
        # DynamoDB may take days to delete what has expired.
        expired = "expires_at" in item and int(item["expires_at"]["N"]) <= self._clock.now()
        text = item["value"].get("S") or zlib.decompress(item["value"]["B"])
        return StateItem({} if expired else jsonio.loads(text), int(item["revision"]["N"]))

    def put(self, key: Key, value: Value, over: int, lifetime: float | None) -> bool:
        text = jsonio.dumps(value)
        content = {"S": text.decode()} if len(text) <= _LONGEST_TEXT else {"B": zlib.compress(text)}
        item = {**_key(key), "value": content, "revision": {"N": str(over + 1)}}
        if lifetime is not None:
            item["expires_at"] = {"N": str(int(self._clock.now() + lifetime))}
        condition: dict[str, Any] = {"ConditionExpression": "attribute_not_exists(pk)"}
        if over:
            condition = {
                "ConditionExpression": "revision = :over",
                "ExpressionAttributeValues": {":over": {"N": str(over)}},
            }
        try:
            self._call("put_item", TableName=self._table, Item=item, **condition)
        except AwsError as error:
            if error.code == "ConditionalCheckFailedException":
                return False
            raise
        return True

    def put_many(self, items: Sequence[tuple[Key, Value, int]]) -> list[bool]:
        # BatchWriteItem takes no conditions.
        return list(in_order(lambda item: self.put(*item, None), items, _CONCURRENCY))

    def _call(self, operation: str, **parameters: Any) -> Any:
        try:
            return self._aws.call("dynamodb", operation, **parameters)
        except AwsError as error:
            # The fault is in the key or the value, so it is no outage.
            if error.code == "ValidationException":
                raise PermanentError(f"DynamoDB refused a state item. {error}") from None
            raise


def _key(key: Key) -> dict[str, dict[str, str]]:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


class SqsQueue:
    has_consumer = True

    def __init__(self, aws: Aws, url: str) -> None:
        self._aws = aws
        self._url = url

    def send(
        self, bodies: Sequence[str], *, delay: int = 0, archived: bool = False, order: Order = ()
    ) -> dict[int, str]:
        common: dict[str, Any] = {} if order else {"DelaySeconds": delay}
        if archived:
            common["MessageAttributes"] = {"archived": {"DataType": "String", "StringValue": "true"}}
        entries = [{"MessageBody": body, **common} for body in bodies]
        for entry, (group, name) in zip(entries, order, strict=False):
            entry |= {"MessageGroupId": group, "MessageDeduplicationId": name}
        return self._call_batch("send_message_batch", entries)

    def receive(self, hide_for: int) -> list[QueueMessage]:
        reply = self._call(
            "receive_message",
            MaxNumberOfMessages=MAX_MESSAGES,
            VisibilityTimeout=hide_for,
            # Without a wait, SQS asks only some of its servers, and may answer empty when it is not.
            WaitTimeSeconds=1,
            MessageSystemAttributeNames=["SentTimestamp", "ApproximateReceiveCount"],
            MessageAttributeNames=["archived"],
        )
        return [
            QueueMessage(
                message["MessageId"],
                message["Body"],
                message["ReceiptHandle"],
                int(message["Attributes"]["SentTimestamp"]) / 1000,
                int(message["Attributes"]["ApproximateReceiveCount"]),
                "archived" in message.get("MessageAttributes", {}),
            )
            for message in reply.get("Messages", [])
        ]

    def peek(self) -> None:
        """SQS cannot show a message without hiding it from its readers."""

    def hide_many(self, seconds_by_receipt: Mapping[str, int]) -> None:
        entries = [
            {"ReceiptHandle": receipt, "VisibilityTimeout": seconds}
            for receipt, seconds in seconds_by_receipt.items()
        ]
        self._call_in_batches("change_message_visibility_batch", entries)

    def delete_many(self, receipts: Sequence[str]) -> None:
        self._call_in_batches("delete_message_batch", [{"ReceiptHandle": receipt} for receipt in receipts])

    def _call_batch(self, operation: str, entries: list[dict[str, Any]]) -> dict[int, str]:
        """Return, by index, why entries were refused. SQS answers 200 even when it refuses some."""
        numbered = [{"Id": str(index), **entry} for index, entry in enumerate(entries)]
        failed = self._call(operation, Entries=numbered).get("Failed", [])
        return {int(entry["Id"]): f"{entry['Code']}: {entry.get('Message', '')}" for entry in failed}

    def _call_in_batches(self, operation: str, entries: list[dict[str, Any]]) -> None:
        def refusals(batch: list[dict[str, Any]]) -> list[str]:
            try:
                return list(self._call_batch(operation, batch).values())
            except AwsError as error:
                return [str(error)] * len(batch)

        replies = in_order(refusals, list(chunks(entries, MAX_MESSAGES)), _CONCURRENCY)
        if reasons := [reason for reply in replies for reason in reply]:
            raise UnavailableError(
                f"{operation} failed for {len(reasons)} of {len(entries)} messages: {reasons[0]}"
            )

    def depth(self) -> int:
        reply = self._call("get_queue_attributes", AttributeNames=_DEPTHS)
        return sum(map(int, reply["Attributes"].values()))

    def make_all_due(self) -> None:
        """SQS cannot do this, so each message comes when its own wait ends."""

    def _call(self, operation: str, **parameters: Any) -> Any:
        return self._aws.call("sqs", operation, QueueUrl=self._url, **parameters)


class S3Blobs:
    def __init__(self, aws: Aws, bucket: str) -> None:
        self._aws = aws
        self._bucket = bucket

    def put(self, key: str, content: bytes) -> None:
        self._aws.call(
            "s3", "put_object", Bucket=self._bucket, Key=key, Body=content, ContentType="application/json"
        )

    def get(self, key: str) -> bytes | None:
        try:
            return bytes(self._aws.call("s3", "get_object", Bucket=self._bucket, Key=key)["Body"])
        except AwsError as error:
            if error.code == "NoSuchKey":
                return None
            raise

    def keys(self, prefix: str) -> Iterator[str]:
        for page in self._aws.pages(
            "s3", "list_objects_v2", "ContinuationToken", Bucket=self._bucket, Prefix=prefix
        ):
            yield from (item["Key"] for item in page.get("Contents", []))

    def delete(self, key: str) -> None:
        self._aws.call("s3", "delete_object", Bucket=self._bucket, Key=key)

    def uri(self, key: str) -> str:
        return f"s3://{self._bucket}/{key}"
