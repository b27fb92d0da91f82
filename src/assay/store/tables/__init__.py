"""The relational tables, a module for each area."""

import importlib
import pkgutil
from datetime import datetime

import sqlalchemy as sa

from assay.times import from_micros, to_micros

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
"""A 64-bit key that the database counts up."""


class Instant(sa.TypeDecorator[datetime]):
    """An aware datetime, stored as microseconds since the epoch, alike in both databases."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else to_micros(value)

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else from_micros(value)


def project_column(*, primary_key: bool = False) -> sa.Column[int]:
    return sa.Column("project_id", sa.ForeignKey("projects.id"), nullable=False, primary_key=primary_key)


def all_tables() -> sa.MetaData:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return metadata
