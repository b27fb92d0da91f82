"""Gives an event without a uuid one that is the same on every import."""

import sqlite3
from hashlib import blake2b
from typing import Any
from uuid import UUID

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode
_COUNT = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1 RETURNING times"
_NO_UUID = (0, "", str(UUID(int=0)))


class Identities:
    """The uuid follows from the content and from how often the file has held that content so far.

    So identical rows stay apart, and rows keep their uuids when a file is sorted or grows.
    """

    def __init__(self) -> None:
        # A database without a name spills into a temporary file, which keeps memory flat.
        self._seen = sqlite3.connect("")
        self._seen.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -16000;
            CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID;
        """)

    def assign(self, event: dict[str, Any]) -> None:
        if type(sent := event.get("uuid")) in (str, int) and sent not in _NO_UUID:
            return
        digest = blake2b(_canonical(event), digest_size=16).digest()
        [(times,)] = self._seen.execute(_COUNT, (digest,))
        event["uuid"] = str(
            UUID(bytes=blake2b(b"%b%d" % (digest, times), digest_size=16).digest(), version=4)
        )

    def close(self) -> None:
        self._seen.close()
