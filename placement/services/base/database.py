"""What Django's ORM does not offer: a consistent read, fast bulk reads and writes and migration under a lock."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import JSONField, Model, QuerySet, TextField
from django.db.models.functions import Cast
from filelock import FileLock

from placement import process

_ROWS_A_STATEMENT = 1000
_MIGRATION_LOCK = 0x5A6F6E65


@contextmanager
def consistent_read() -> Iterator[None]:
    """Makes the queries inside see one moment, and so never half of a sync. Nothing may be written inside."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "sqlite":
        sqlite: Any = connection
        sqlite.ensure_connection()
        # The usual IMMEDIATE transaction would make this reader queue behind every writer.
        usual_mode = sqlite.transaction_mode
        sqlite.transaction_mode = "DEFERRED"
        try:
            with transaction.atomic():
                yield
        finally:
            sqlite.transaction_mode = usual_mode
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield


def json_columns(model: type[Model]) -> set[str]:
    return {str(field.column) for field in model._meta.fields if isinstance(field, JSONField)}


def values(rows: QuerySet[Any], *columns: str) -> list[dict[str, Any]]:
    """Returns what `QuerySet.values` would, but faster, by decoding each JSON column for all rows in one call."""
    in_json = json_columns(rows.model)
    to_decode = [column for column in columns if column in in_json]
    selected = [Cast(column, TextField()) if column in in_json else column for column in columns]
    found = [dict(zip(columns, row, strict=True)) for row in rows.values_list(*selected)]
    for column in to_decode:
        joined = ",".join([row[column] or "null" for row in found])
        for row, value in zip(found, msgspec.json.decode(f"[{joined}]"), strict=True):
            row[column] = value
    return found


def upsert(model: type[Model], unique: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Inserts rows, given by column name, and updates those that exist with the same `unique` columns.

    `bulk_create` spends five times as long building its instances and SQL.
    """
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_A_STATEMENT)):
        _upsert_chunk(model, unique, chunk)


def _upsert_chunk(model: type[Model], unique: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    columns = list(rows[0])
    table = connection.ops.quote_name(model._meta.db_table)
    names = _quoted_list(columns)
    on_conflict = _on_conflict(unique, columns)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # One statement for each row would cost the driver and the server several times as much.
            source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, %s)"
            cursor.execute(f"INSERT INTO {table} ({names}) {source} {on_conflict}", [_as_json(rows)])
        else:
            placeholders = ", ".join(["%s"] * len(columns))
            parameters = _parameter_rows(model, columns, rows)
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({placeholders}) {on_conflict}", parameters)


def _quoted_list(columns: Sequence[str]) -> str:
    return ", ".join(connection.ops.quote_name(column) for column in columns)


def _on_conflict(unique: Sequence[str], columns: Sequence[str]) -> str:
    if not unique:
        return ""
    quote = connection.ops.quote_name
    updates = ", ".join(f"{quote(column)} = excluded.{quote(column)}" for column in columns)
    return f"ON CONFLICT ({_quoted_list(unique)}) DO UPDATE SET {updates}"


def _parameter_rows(model: type[Model], columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> list[Any]:
    in_json = json_columns(model)
    by_column = []
    for column in columns:
        of_column = map(itemgetter(column), rows)
        by_column.append(map(_as_json, of_column) if column in in_json else of_column)
    return list(zip(*by_column, strict=True))


def _as_json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


def update(model: type[Model], column: str, changed: Sequence[tuple[Any, int]]) -> None:
    """Sets one column of many rows. `changed` holds pairs of the new value and the row's id."""
    if changed:
        quote = connection.ops.quote_name
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {quote(model._meta.db_table)} SET {quote(column)} = %s WHERE id = %s", changed)


def delete(model: type[Model], columns: Sequence[str], keys: Sequence[Sequence[Any]]) -> None:
    """Deletes the rows whose `columns` equal one of `keys`. Unlike the ORM's delete, it cascades to no other table."""
    if keys:
        quote = connection.ops.quote_name
        condition = " AND ".join(f"{quote(column)} = %s" for column in columns)
        with connection.cursor() as cursor:
            cursor.executemany(f"DELETE FROM {quote(model._meta.db_table)} WHERE {condition}", keys)


@contextmanager
def _migration_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with FileLock(f"{settings.DATABASES['default']['NAME']}.migrating", mode=0o600):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])


def _is_migrated() -> bool:
    """Goes by the migrations' names. Django would import them all, which adds a tenth of a second to each command."""
    applied = MigrationRecorder(connection).applied_migrations()
    for app in apps.get_app_configs():
        migrations = pkgutil.iter_modules([str(Path(app.path) / "migrations")])
        if any((app.label, migration.name) not in applied for migration in migrations):
            return False
    return True


def migrate() -> None:
    """Applies any pending migrations, under a lock, so that processes which start together take turns."""
    with _migration_lock():
        if not _is_migrated():
            has_no_history = process.stores_for_this_run.is_set()
            call_command("migrate", run_syncdb=has_no_history, verbosity=0, interactive=False, skip_checks=True)
