"""The counters that number a table's rows.

A number must not be given out again after a restore, even if its row is gone. An evaluation, for one,
remembers the number of the last request before it was switched on, long after the inbox has been emptied.
"""

import sqlalchemy as sa

_sqlite_sequence = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


def last_number(connection: sa.Connection, table: sa.Table) -> int:
    """0 if the table has no counter, or has not used it."""
    if (column := table.autoincrement_column) is None:
        return 0
    if connection.dialect.name == "sqlite":
        last = sa.select(_sqlite_sequence.c.seq).where(_sqlite_sequence.c.name == table.name)
    else:
        last = sa.select(
            sa.func.pg_sequence_last_value(sa.func.pg_get_serial_sequence(table.name, column.name))
        )
    return connection.scalar(last) or 0


def continue_after(connection: sa.Connection, table: sa.Table, number: int) -> None:
    """And after every row of the table: PostgreSQL takes no notice of rows that bring their own numbers."""
    if (column := table.autoincrement_column) is None:
        return
    last = max(number, connection.scalar(sa.select(sa.func.max(column))) or 0)
    if not last:
        return
    if connection.dialect.name == "sqlite":
        connection.execute(_sqlite_sequence.delete().where(_sqlite_sequence.c.name == table.name))
        connection.execute(_sqlite_sequence.insert().values(name=table.name, seq=last))
    else:
        connection.execute(
            sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, column.name), last))
        )
