"""The stores in one SQLite file, for a laptop."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from hubwire.core import jsonio
from hubwire.core.deadline import Clock
from hubwire.core.errors import UnavailableError
from hubwire.core.failed_record import NewerFormatError
from hubwire.core.parallel import chunks
from hubwire.core.retry import retry
from hubwire.stores.base import MAX_MESSAGES, PROGRESS, Key, Order, QueueMessage, StateItem, Stores, Value

VERSION = 2
FILE_NAME = "hubwire.db"
_MAX_KEYS = 500
"""For one statement. A statement for each key would keep other threads waiting for the lock."""

_SCHEMA_1 = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state (
    pk TEXT, sk TEXT, value TEXT NOT NULL, revision INTEGER NOT NULL, expires_at REAL, PRIMARY KEY (pk, sk)
);
CREATE TABLE IF NOT EXISTS blobs (key TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, pipeline TEXT NOT NULL, queue TEXT NOT NULL, body TEXT NOT NULL,
    archived INTEGER NOT NULL, sent_at REAL NOT NULL, due_at REAL NOT NULL, receive_count INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS messages_due ON messages (pipeline, queue, due_at);
COMMIT;
"""


class Database:
    """Opened on first use. Without a folder it lives in memory, as a dry run needs."""

    def __init__(self, home: Path | None, clock: Clock) -> None:
        self.path = home / FILE_NAME if home else None
        self.clock = clock
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def stores(self, pipeline: str) -> Stores:
        return Stores(
            LocalState(self),
            LocalQueue(self, pipeline, "retry"),
            LocalQueue(self, pipeline, "dead"),
            LocalBlobs(self),
        )

    def pipelines(self) -> set[str]:
        """The names of the pipelines that have a message or a control item here."""
        if self.path and not self.path.exists():
            return set()
        marks = "SELECT json_extract(value, '$.pipeline') FROM state WHERE pk LIKE '%#control'"
        # It jumps from name to name in the index, and so reads few messages. Syncs have no name.
        letters = """WITH RECURSIVE names(name) AS (
                         SELECT '' UNION ALL SELECT (SELECT min(pipeline) FROM messages WHERE pipeline > name)
                         FROM names WHERE name IS NOT NULL
                     ) SELECT name FROM names WHERE name != ''"""
        return {name for (name,) in self.run(f"{letters} UNION {marks}")}

    def run(self, sql: str, *parameters: Any) -> list[Any]:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                return self._connection.execute(sql, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise UnavailableError(f"The local store {self.path} cannot be used: {error}") from None

    def change(self, sql: str, *parameters: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        with self._lock:
            self.run(sql, *parameters)
            return int(self.run("SELECT changes()")[0][0])

    @contextmanager
    def without_fsync(self) -> Iterator[None]:
        """Write without waiting for the disk. That survives a kill, but perhaps not a power cut."""
        with self._lock:
            self.run("PRAGMA synchronous = NORMAL")
            try:
                yield
            finally:
                self.run("PRAGMA synchronous = FULL")

    def _open(self) -> sqlite3.Connection:
        if self.path:
            # Letters hold whole events, which are not for other users of the machine.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT, 0o600))
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=5, isolation_level=None, check_same_thread=False
        )
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise NewerFormatError(str(self.path), version, VERSION)
        if version == 0:
            # If two connections begin this at once, SQLite fails one without waiting for its timeout.
            retry(lambda: connection.execute("PRAGMA journal_mode = WAL"), sqlite3.OperationalError, _wait)
            connection.executescript(_SCHEMA_1)
        if version < VERSION:
            _upgrade(connection)
        connection.execute("DELETE FROM state WHERE expires_at <= ?", [self.clock.now()])
        return connection


def _wait(error: sqlite3.OperationalError, attempt: int) -> None:
    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or attempt > 5:
        raise error
    time.sleep(0.02 * attempt)


def _upgrade(connection: sqlite3.Connection) -> None:
    """Format 2 marks the messages that a reader holds."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have been first.
        if connection.execute("PRAGMA user_version").fetchone()[0] < VERSION:
            connection.execute("ALTER TABLE messages ADD COLUMN held INTEGER NOT NULL DEFAULT 0")
            connection.execute(f"PRAGMA user_version = {VERSION}")


class LocalState:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, key: Key) -> StateItem:
        return self.get_many([key]).get(key) or StateItem({})

    def get_many(self, keys: Sequence[Key]) -> dict[Key, StateItem]:
        items = {}
        for batch in chunks(keys, _MAX_KEYS):
            sql = f"""SELECT pk, sk, iif(expires_at <= ?, '{{}}', value), revision
                      FROM (VALUES {", ".join(["(?, ?)"] * len(batch))})
                      CROSS JOIN state ON pk = column1 AND sk = column2"""
            for pk, sk, value, revision in self._db.run(sql, self._db.clock.now(), *chain(*batch)):
                items[pk, sk] = StateItem(jsonio.loads(value), revision)
        return items

    def values(self, partition: str) -> Iterator[Value]:
        sql, last = "SELECT sk FROM state WHERE pk = ? AND sk > ? ORDER BY sk LIMIT 500", ""
        while rows := self._db.run(sql, partition, last):
            yield from filter(None, (self.get((partition, name)).value for (name,) in rows))
            (last,) = rows[-1]

    def put(self, key: Key, value: Value, over: int, lifetime: float | None) -> bool:
        row = (jsonio.dumps(value).decode(), None if lifetime is None else self._db.clock.now() + lifetime)
        with self._db.without_fsync() if key[0].endswith(PROGRESS) else nullcontext():
            if over:
                sql = """UPDATE state SET value = ?, expires_at = ?, revision = revision + 1
                         WHERE pk = ? AND sk = ? AND revision = ? RETURNING 1"""
                return bool(self._db.run(sql, *row, *key, over))
            sql = """INSERT OR IGNORE INTO state (value, expires_at, pk, sk, revision)
                     VALUES (?, ?, ?, ?, 1) RETURNING 1"""
            return bool(self._db.run(sql, *row, *key))

    def put_many(self, items: Sequence[tuple[Key, Value, int]]) -> list[bool]:
        stored = []
        for batch in chunks(items, _MAX_KEYS):
            # All or none, without RETURNING: sqlite3 gives up the GIL for each value that it fetches.
            sql = f"""WITH given AS (VALUES {", ".join(["(?, ?, ?, ?)"] * len(batch))})
                      REPLACE INTO state SELECT column1, column2, column3, column4 + 1, NULL FROM given
                      WHERE NOT EXISTS (
                          SELECT 1 FROM given LEFT JOIN state ON pk = column1 AND sk = column2
                          WHERE coalesce(revision, 0) != column4
                      )"""
            rows = ((*key, jsonio.dumps(value).decode(), over) for key, value, over in batch)
            all_stored = self._db.change(sql, *chain(*rows)) > 0
            stored += [all_stored or self.put(*item, None) for item in batch]
        return stored


class LocalQueue:
    has_consumer = False

    def __init__(self, database: Database, pipeline: str, name: str) -> None:
        self._db = database
        self._queue_key = (pipeline, name)

    def send(
        self, bodies: Sequence[str], *, delay: int = 0, archived: bool = False, order: Order = ()
    ) -> dict[int, str]:
        now = self._db.clock.now()
        rows = ", ".join(["(NULL, ?, ?, ?, ?, ?, ?, 0, 0)"] * len(bodies))
        values = [value for body in bodies for value in (*self._queue_key, body, archived, now, now + delay)]
        self._db.run(f"INSERT INTO messages VALUES {rows}", *values)
        return {}

    def receive(self, hide_for: int) -> list[QueueMessage]:
        now = self._db.clock.now()
        sql = """UPDATE messages SET due_at = ?, held = 1, receive_count = receive_count + 1 WHERE id IN (
                     SELECT id FROM messages WHERE pipeline = ? AND queue = ? AND due_at <= ?
                     ORDER BY due_at, id LIMIT ?
                 ) RETURNING id, body, sent_at, receive_count, archived"""
        rows = self._db.run(sql, now + hide_for, *self._queue_key, now, MAX_MESSAGES)
        return [
            QueueMessage(str(number), body, str(number), sent_at, count, bool(archived))
            for number, body, sent_at, count, archived in sorted(rows)
        ]

    def peek(self) -> Iterator[QueueMessage]:
        sql = """SELECT id, body, sent_at, receive_count, archived FROM messages
                 WHERE id > ? AND +pipeline = ? AND +queue = ? ORDER BY id LIMIT 500"""
        last = 0
        while rows := self._db.run(sql, last, *self._queue_key):
            for number, body, sent_at, count, archived in rows:
                yield QueueMessage(str(number), body, str(number), sent_at, count, bool(archived))
            last = rows[-1][0]

    def hide_many(self, seconds_by_receipt: Mapping[str, int]) -> None:
        sql = """UPDATE messages SET due_at = ? + given.value, held = 0
                 FROM json_each(?) AS given WHERE messages.id = CAST(given.key AS INTEGER)"""
        self._db.run(sql, self._db.clock.now(), jsonio.ascii_text(dict(seconds_by_receipt)))

    def delete_many(self, receipts: Sequence[str]) -> None:
        sql = "DELETE FROM messages WHERE id IN (SELECT CAST(value AS INTEGER) FROM json_each(?))"
        self._db.run(sql, jsonio.ascii_text(list(receipts)))

    def depth(self) -> int:
        sql = "SELECT count(*) FROM messages WHERE pipeline = ? AND queue = ?"
        return int(self._db.run(sql, *self._queue_key)[0][0])

    def make_all_due(self) -> None:
        sql = "UPDATE messages SET due_at = 0 WHERE pipeline = ? AND queue = ? AND NOT held"
        self._db.run(sql, *self._queue_key)


class LocalBlobs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, key: str, content: bytes) -> None:
        self._db.run("INSERT OR REPLACE INTO blobs VALUES (?, ?)", key, content)

    def get(self, key: str) -> bytes | None:
        rows = self._db.run("SELECT content FROM blobs WHERE key = ?", key)
        return rows[0][0] if rows else None

    def keys(self, prefix: str) -> Iterator[str]:
        # A range uses the primary key's index. No key holds Unicode's last code point.
        sql = "SELECT key FROM blobs WHERE key >= ? AND key < ? ORDER BY key LIMIT 1000"
        start = prefix
        while rows := self._db.run(sql, start, f"{prefix}\U0010ffff"):
            yield from (key for (key,) in rows)
            start = f"{rows[-1][0]}\x01"

    def delete(self, key: str) -> None:
        self._db.run("DELETE FROM blobs WHERE key = ?", key)

    def uri(self, key: str) -> str:
        return f"local://blobs/{key}"
