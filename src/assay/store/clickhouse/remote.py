"""A ClickHouse server, or a cluster of replicas, over HTTP."""

import random
import re
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from assay.errors import AssayError, CannotStart
from assay.runtime.cancellation import cancellable
from assay.runtime.memory import Allowance
from assay.store.clickhouse import part_checks
from assay.store.clickhouse.driver import (
    SETTINGS,
    ClickHouse,
    ClickHouseError,
    clickhouse_unavailable,
    literal,
    out_of_memory_as_outage,
    user_settings,
)
from assay.store.clickhouse.schema import replicated
from assay.store.clickhouse.user_queries import Limits
from assay.store.disk import Disk
from assay.store.postgres import require_extra

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

Result = TypeVar("Result")

# A job whose event cannot be found is dropped, so every replica must show all that was written, or refuse.
READ_SETTINGS: dict[str, str | int] = {"select_sequential_consistency": 1}
QUORUM_SETTINGS: dict[str, str | int] = {
    "insert_quorum": "auto",
    "insert_quorum_parallel": 0,  # sequential consistency needs this
    "insert_quorum_timeout": 20_000,
}
_NOT_ITS_TURN = ("UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE", "REPLICA_IS_NOT_IN_QUORUM")
_WAIT_FOR_A_TURN_SECONDS = 10
_TLS_OPTIONS = ("ca_cert", "client_cert", "client_cert_key")


@dataclass(frozen=True)
class Address:
    setting: str
    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    database: str
    cluster: str | None
    tls: dict[str, Any]

    @classmethod
    def parse(cls, text: str, setting: str) -> "Address":
        wrong = CannotStart(
            f"Write {setting} as https://user:password@host:8443/database, or with http and port 8123."
            " Percent-encode special characters. A database's name has letters, digits and underscores."
            f" After a question mark it takes cluster, {', '.join(_TLS_OPTIONS)}."
        )
        try:
            url = urlsplit(text)
            port = url.port or (8443 if url.scheme == "https" else 8123)
        except ValueError:
            raise wrong from None
        options, database = dict(parse_qsl(url.query)), url.path.strip("/") or "assay"
        cluster = options.pop("cluster", None)
        known = {"http": (), "https": _TLS_OPTIONS}.get(url.scheme)
        if known is None or options.keys() - known or not url.hostname or re.search(r"\W", database):
            raise wrong
        user, password = unquote(url.username or "default"), unquote(url.password or "")
        return cls(setting, url.scheme, url.hostname, port, user, password, database, cluster, options)


class RemoteClickHouse(ClickHouse):
    shared = True

    def __init__(self, address: Address, reader: Address | None, memory: int, results: Allowance) -> None:
        super().__init__(Disk("ClickHouse's tables"), memory, results)
        require_extra("clickhouse_connect", address.setting)
        self.replicated = bool(address.cluster)
        self._cluster = address.cluster and literal(address.cluster)
        self._on_cluster = f"ON CLUSTER {self._cluster}" if self._cluster else ""
        self._settings = SETTINGS | READ_SETTINGS | (QUORUM_SETTINGS if address.cluster else {})
        self._reader_settings = READ_SETTINGS | {"readonly": 1}
        self._writer = _connect(address, self._prepare)
        self._reader = _connect(reader, self._try_reader) if reader else self._writer
        self._writer.database = self._reader.database = address.database

    def run(self, sql: str, format: str, limits: Limits | None) -> bytes:
        client, id = self._reader if limits else self._writer, str(uuid.uuid4())
        settings = {**(self._user_settings(limits) if limits else self._own_settings()), "query_id": id}
        headers = {"X-ClickHouse-Format": format}  # not every statement takes a FORMAT clause
        # The interrupt comes from the event loop, which must not wait for the network.
        with cancellable(lambda: threading.Thread(target=self._kill, args=(client, id), daemon=True).start()):
            return self._call(lambda: client.raw_query(sql, settings=settings, transport_settings=headers))

    def insert(self, table: str, rows: Sequence[bytes]) -> None:
        block, settings = b"".join(rows), self._own_settings()
        with self.disk.writing(), out_of_memory_as_outage():
            self._call(
                lambda: self._writer.raw_insert(table, insert_block=block, settings=settings, fmt="RowBinary")
            )

    def folder_of(self, table: str) -> str:
        return f"data/{self._writer.database}/{table}"

    def close(self) -> None:
        for client in (self._writer, self._reader):
            client.close_connections()

    def _call(self, request: Callable[[], Result]) -> Result:
        try:
            return _in_turn(request)
        except ClickHouseError as failure:
            raise part_checks.explain(self, failure) from None

    def define(self, statement: str) -> None:
        self.execute(replicated(statement, self._cluster) if self._cluster else statement)

    def _user_settings(self, limits: Limits) -> dict[str, str | float]:
        return {**user_settings(limits), **self._reader_settings}

    def _own_settings(self) -> dict[str, str | int]:
        # A replicated table drops a block that it has seen before, even if those rows were deleted since.
        # With a token of its own, an insert counts as a repeat only of itself.
        return self._settings | {"insert_deduplication_token": uuid.uuid4().hex}

    def _kill(self, client: "Client", query_id: str) -> None:
        with suppress(AssayError):  # then it ends at its time limit
            self._call(
                lambda: client.raw_query(f"KILL QUERY {self._on_cluster} WHERE query_id = '{query_id}'")
            )

    def _prepare(self, client: "Client", address: Address) -> None:
        if self._cluster:
            sql = f"SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = {self._cluster}"
            if (shards := int(client.raw_query(sql))) != 1:
                raise CannotStart(
                    f"ClickHouse knows {shards} shards of the cluster {self._cluster}. Assay needs a cluster"
                    " of one shard, with any number of replicas. system.clusters lists the clusters."
                )
        if not int(client.raw_query(f"EXISTS DATABASE `{address.database}`", settings=self._settings)):
            client.raw_query(f"CREATE DATABASE IF NOT EXISTS `{address.database}` {self._on_cluster}")

    def _try_reader(self, client: "Client", address: Address) -> None:
        if client.server_settings["readonly"].value != "0":  # its profile says so, and forbids a change
            del self._reader_settings["readonly"]
        client.raw_query("SELECT 1", settings=self._user_settings(self.user_queries.usual.limits))


def _connect(address: Address, check: Callable[["Client", Address], None]) -> "Client":
    from clickhouse_connect import get_client
    from clickhouse_connect.driver import exceptions, httputil

    try:
        client = get_client(
            interface=address.scheme,
            host=address.host,
            port=address.port,
            username=address.user,
            password=address.password,
            pool_mgr=httputil.get_pool_manager(maxsize=32, **address.tls),
            autogenerate_session_id=False,  # a session runs one query at a time
            connect_timeout=5,
            client_name="assay",
        )
        check(client, address)
    except exceptions.Error as failure:
        raise CannotStart(
            f"Cannot use ClickHouse at {address.host}:{address.port} as {address.user}. Check"
            f" {address.setting}. {failure}"
        ) from None
    return client


def _in_turn(request: Callable[[], Result]) -> Result:
    from clickhouse_connect.driver.exceptions import DatabaseError

    deadline = time.monotonic() + _WAIT_FOR_A_TURN_SECONDS
    while True:
        try:
            return request()
        except DatabaseError as failure:
            if failure.code is None:  # the network's failure, or a proxy's
                raise clickhouse_unavailable("no connection") from None
            error = ClickHouseError(str(failure))
        if error.name == "QUERY_WAS_CANCELLED":  # as a server does to every query when it shuts down
            raise clickhouse_unavailable(error.name)
        if error.name not in _NOT_ITS_TURN or time.monotonic() > deadline:
            raise error
        time.sleep(random.uniform(0.01, 0.1))
