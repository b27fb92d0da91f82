"""What is particular to PostgreSQL."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import sqlalchemy as sa

from assay.errors import AssayError, CannotStart, InvalidInput, Unavailable

# A node that freezes inside a transaction would keep its row locks from all the others.
BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '20s'; SET LOCAL lock_timeout = '30s'"
WAIT_FOR_OTHER_NODES = """
    SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(hashtext('assay'))
"""
# An answer of 200 follows an fsync, whatever the server's default. Its default compression would take most
# of the inbox's time.
_SESSION_SETTINGS = """
    SELECT set_config(name, 'on', false) FROM pg_settings
    WHERE name = 'synchronous_commit' AND setting = 'off';
    SELECT set_config(name, 'lz4', false) FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""
# Without these, a server that vanishes is waited for until the kernel gives up, a quarter of an hour later.
_TIMEOUTS = {
    "application_name": "assay",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}
_DOES_NOT_FIT = ("22003", "54000")
_ENDED_OR_READ_ONLY = ("25P03", "25006")
_DISK_FULL = "53100"
_ESCAPE = "\ufdd0"


def require_extra(module: str, setting: str) -> None:
    if find_spec(module) is None:
        raise CannotStart(f"{setting} needs a driver. In Assay's checkout, run: pip install '.[cluster]'")


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise CannotStart(
            "Write ASSAY_DATABASE_URL as postgresql://user:password@host:5432/database, with special"
            " characters percent-encoded. Without it, Assay uses SQLite in its data folder."
        )
    require_extra("psycopg", "ASSAY_DATABASE_URL")
    return url.set(drivername="postgresql+psycopg", query=_TIMEOUTS | dict(url.query))


def create_engine(url: sa.URL, **options: Any) -> sa.Engine:
    engine = sa.create_engine(
        url,
        isolation_level="AUTOCOMMIT",  # `Database.write` opens transactions itself
        pool_pre_ping=True,
        pool_use_lifo=True,
        max_overflow=0,
        execution_options={"preserve_rowcount": True},
        connect_args={"client_encoding": "utf8"},
        **options,
    )
    engine.dialect.colspecs = {**engine.dialect.colspecs, sa.Text: _AnyText}
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute(_SESSION_SETTINGS))
    return engine


def is_full_disk(failure: sa.exc.DBAPIError) -> bool:
    return getattr(failure.orig, "sqlstate", None) == _DISK_FULL


def explain(failure: sa.exc.DBAPIError) -> AssayError | None:
    """None for a fault in our SQL. The explanation quotes neither data nor the address."""
    state = getattr(failure.orig, "sqlstate", None)
    if state in _DOES_NOT_FIT:
        return InvalidInput("A number is too large, or an id too long, for the database.")
    lost = isinstance(failure, sa.exc.OperationalError) or failure.connection_invalidated
    if lost or state in _ENDED_OR_READ_ONLY:
        return database_unavailable(type(failure.orig).__name__ if state else "no connection")
    return None


def database_unavailable(cause: str) -> Unavailable:
    detail = f"The database cannot be used at the moment ({cause}). Try again shortly."
    return Unavailable(detail, code="database_unavailable")


class _AnyText(sa.Text):
    """PostgreSQL's text cannot hold NUL, and a stranger's trace id can. A noncharacter escapes it."""

    render_bind_cast = True

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], Any]:
        return lambda text: text and text.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Callable[[Any], Any]:
        return lambda text: text and text.replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)
