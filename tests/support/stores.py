"""The stores of several machines: PostgreSQL, and ClickHouse over HTTP.

TEST_DATABASE_URL and TEST_CLICKHOUSE_URL name servers to use in place of those that the tests start. Each
test makes databases called assay_test_... there, and leaves them.
"""

import os
import uuid
from contextlib import ExitStack
from functools import cached_property
from urllib.parse import urlsplit

SECRET_KEY = "the key of every node"


class Stores(ExitStack):
    """Each server starts when it is first needed."""

    def __init__(self, *, own=False):
        """With `own`, they are always started here, so that a test may kill them."""
        super().__init__()
        self._given = {} if own else os.environ

    @cached_property
    def postgres(self):
        from tests.support.postgres import INITDB, Postgres

        if not INITDB:
            import pytest

            pytest.skip("PostgreSQL is not installed")
        return self.enter_context(Postgres())

    @cached_property
    def clickhouse(self):
        from tests.support.clickhouse_front import ClickHouseFront

        return self.enter_context(ClickHouseFront())

    def new_database(self):
        import psycopg

        server, name = self._given.get("TEST_DATABASE_URL") or self.postgres.url, _new_name()
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return _with_path(server, name)

    def new_clickhouse(self):
        return _with_path(self._given.get("TEST_CLICKHOUSE_URL") or self.clickhouse.url, _new_name())

    def new(self):
        """The settings of an empty installation."""
        urls = {"database_url": self.new_database(), "clickhouse_url": self.new_clickhouse()}
        return urls | {"secret_key": SECRET_KEY}


def as_environment(settings):
    return {f"ASSAY_{name.upper()}": str(value or "") for name, value in settings.items()}


def _new_name():
    return f"assay_test_{uuid.uuid4().hex[:12]}"


def _with_path(url, name):
    return urlsplit(url)._replace(path=f"/{name}").geturl()
