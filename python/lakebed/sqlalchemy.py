"""The SQLAlchemy dialect for URLs such as `lakebed:///my-lake`, `lakebed:////data/lake` and `lakebed:///s3://bucket/lake`."""

from __future__ import annotations

import re
from types import ModuleType
from typing import Any

from sqlalchemy import exc, text, types
from sqlalchemy.engine import URL, Connection, default
from sqlalchemy.engine.interfaces import ReflectedColumn, ReflectedPrimaryKeyConstraint
from sqlalchemy.sql import compiler

from . import dbapi
from ._inputs import quoted

_TYPES: dict[str, Any] = {
    "BOOLEAN": types.BOOLEAN,
    "TINYINT": types.SMALLINT,
    "SMALLINT": types.SMALLINT,
    "INT": types.INTEGER,
    "BIGINT": types.BIGINT,
    "FLOAT": types.REAL,
    "DOUBLE": types.DOUBLE,
    "DECIMAL": types.DECIMAL,
    "STRING": types.TEXT,
    "VARCHAR": types.VARCHAR,
    "CHAR": types.CHAR,
    "BINARY": types.BLOB,
    "UUID": types.UUID,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIMESTAMP": types.TIMESTAMP,
    "TIMESTAMP_NS": types.TIMESTAMP,
    "TIMESTAMPTZ": lambda: types.TIMESTAMP(timezone=True),
    "TIMESTAMPTZ_NS": lambda: types.TIMESTAMP(timezone=True),
}


def _type_named(name: str) -> types.TypeEngine[Any]:
    """A nested type has no counterpart, and its values come as they are."""
    flat = re.fullmatch(r"(\w+)(?:\(([\d, ]+)\))?", name)
    if flat is None or flat[1] not in _TYPES:
        return types.NullType()
    made: types.TypeEngine[Any] = _TYPES[flat[1]](*map(int, re.findall(r"\d+", flat[2] or "")))
    return made


class _JsonPath(types.JSON.JSONPathType):
    def bind_processor(self, dialect: Any) -> Any:
        return lambda keys: [str(key) for key in keys]


class _Preparer(compiler.IdentifierPreparer):
    def _requires_quotes(self, value: str) -> bool:
        """Letter case never matters, so quotes change no name, and no list of keywords is needed."""
        return True


class _Types(compiler.GenericTypeCompiler):
    def visit_float(self, type_: types.Float[Any], **options: Any) -> str:
        """Python's floats have 53 bits, and FLOAT has 24."""
        return "FLOAT" if type_.precision is not None and type_.precision <= 24 else "DOUBLE"

    def visit_datetime(self, type_: types.DateTime, **options: Any) -> str:
        return "TIMESTAMPTZ" if type_.timezone else "TIMESTAMP"

    def visit_TIMESTAMP(self, type_: types.TIMESTAMP, **options: Any) -> str:
        return self.visit_datetime(type_)

    def visit_JSON(self, type_: types.JSON, **options: Any) -> str:
        return "JSON"

    def visit_TEXT(self, type_: types.Text, **options: Any) -> str:
        return "STRING" if type_.length is None else f"VARCHAR({type_.length:d})"

    def visit_ARRAY(self, type_: types.ARRAY[Any], **options: Any) -> str:
        depth = type_.dimensions or 1
        return "ARRAY<" * depth + self.process(type_.item_type, **options) + " >" * depth


class _Queries(compiler.SQLCompiler):
    def limit_clause(self, select: Any, **options: Any) -> str:
        clauses = {"LIMIT": select._limit_clause, "OFFSET": select._offset_clause}
        return "".join(
            f" {word} {self.process(count, **options)}" for word, count in clauses.items() if count is not None
        )

    def visit_empty_set_op_expr(self, type_: Any, expand_op: Any, **options: Any) -> str:
        return ""

    def visit_now_func(self, function: Any, **options: Any) -> str:
        return "now()"

    def visit_aggregate_strings_func(self, fn: Any, **options: Any) -> str:
        return f"string_agg{self.function_argspec(fn, **options)}"

    def visit_regexp_match_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        flags = binary.modifiers["flags"]
        more = [] if flags is None else [self.render_literal_value(flags, types.String())]
        return (
            f"regexp_like({', '.join([self.process(side, **options) for side in (binary.left, binary.right)] + more)})"
        )

    def visit_not_regexp_match_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return f"NOT {self.visit_regexp_match_op_binary(binary, operator, **options)}"

    def visit_json_getitem_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return self._json_part(binary, "->", options)

    def visit_json_path_getitem_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return self._json_part(binary, "#>", options)

    def _json_part(self, binary: Any, arrow: str, options: dict[str, Any]) -> str:
        """The JSON at a key or a path, or its value if a type such as `as_integer()` is asked for."""
        document, key = (self.process(side, **options) for side in (binary.left, binary.right))
        if isinstance(binary.type, types.JSON):
            return f"({document} {arrow} {key})"
        return f"CAST({document} {arrow}> {key} AS {self.dialect.type_compiler_instance.process(binary.type)})"


class _Definitions(compiler.DDLCompiler):
    def get_column_specification(self, column: Any, **options: Any) -> str:
        """A primary key of one integer numbers its rows, as it does in other databases."""
        specification: str = super().get_column_specification(column, **options)
        is_numbered = column is column.table.autoincrement_column and column.identity is None and column.default is None
        return f"{specification} GENERATED BY DEFAULT AS IDENTITY" if is_numbered else specification

    def visit_create_index(
        self, create: Any, include_schema: bool = False, include_table_schema: bool = True, **options: Any
    ) -> str:
        """pandas asks for an index on a frame's own index. Bloom filters are the kind that Lakebed has."""
        statement: str = super().visit_create_index(create, include_schema, include_table_schema, **options)  # type: ignore[no-untyped-call]
        return statement.replace("CREATE INDEX", "CREATE BLOOMFILTER INDEX", 1)


class LakebedDialect(default.DefaultDialect):
    """The query of the URL takes `threads`, `memory_limit` and `user`."""

    name = driver = "lakebed"
    colspecs = {types.JSON.JSONPathType: _JsonPath}  # noqa: RUF012
    preparer = _Preparer
    type_compiler_cls = _Types
    statement_compiler = _Queries
    ddl_compiler = _Definitions
    default_paramstyle = "qmark"
    supports_statement_cache = True
    supports_native_boolean = supports_native_decimal = supports_native_uuid = True
    supports_multivalues_insert = supports_default_values = supports_default_metavalue = True
    supports_comments = supports_identity_columns = True
    use_insertmanyvalues = True
    div_is_floordiv = supports_empty_insert = postfetch_lastrowid = False
    insert_returning = update_returning = delete_returning = True
    _json_serializer = _json_deserializer = None

    @classmethod
    def import_dbapi(cls) -> ModuleType:
        return dbapi

    def create_connect_args(self, url: URL) -> tuple[list[str], dict[str, Any]]:
        if not url.database or url.host:
            raise exc.ArgumentError("the URL needs the lake after three slashes, as in lakebed:///my-lake")
        options: dict[str, Any] = {
            key: int(str(value)) if key == "threads" else value for key, value in url.query.items()
        }
        return [url.database], options

    def get_isolation_level_values(self, dbapi_conn: Any) -> list[Any]:
        return ["AUTOCOMMIT", "READ COMMITTED"]

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "AUTOCOMMIT" if dbapi_connection.autocommit else "READ COMMITTED"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"

    def _get_default_schema_name(self, connection: Connection) -> str:
        return str(connection.scalar(text("SELECT current_schema()")))

    def _column(self, connection: Connection, query: str, schema: str | None, **values: str) -> list[Any]:
        """The first column of a query of `information_schema`, in which `:own` picks the schema."""
        own = "lower(table_schema) = lower(coalesce(:schema, current_schema()))"
        return list(connection.scalars(text(query.replace(":own", own)), {"schema": schema, **values}))

    def get_schema_names(self, connection: Connection, **options: Any) -> list[str]:
        return list(connection.scalars(text("SHOW SCHEMAS")))

    def get_table_names(self, connection: Connection, schema: str | None = None, **options: Any) -> list[str]:
        query = "SELECT table_name FROM information_schema.tables WHERE :own AND table_type <> 'VIEW' ORDER BY 1"
        return self._column(connection, query, schema)

    def get_view_names(self, connection: Connection, schema: str | None = None, **options: Any) -> list[str]:
        return self._column(connection, "SELECT table_name FROM information_schema.views WHERE :own ORDER BY 1", schema)

    def get_view_definition(
        self, connection: Connection, view_name: str, schema: str | None = None, **options: Any
    ) -> str:
        query = "SELECT view_definition FROM information_schema.views WHERE :own AND lower(table_name) = lower(:name)"
        for definition in self._column(connection, query, schema, name=view_name):
            return str(definition)
        raise exc.NoSuchTableError(view_name)

    def has_table(self, connection: Connection, table_name: str, schema: str | None = None, **options: Any) -> bool:
        query = "SELECT 1 FROM information_schema.tables WHERE :own AND lower(table_name) = lower(:name)"
        return bool(self._column(connection, query, schema, name=table_name))

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[ReflectedColumn]:
        if not self.has_table(connection, table_name, schema):
            raise exc.NoSuchTableError(table_name)
        rows = connection.exec_driver_sql(f"DESC {quoted(*filter(None, [schema, table_name]))}")
        return [
            {
                "name": name,
                "type": _type_named(type_name),
                "nullable": nullable == "YES",
                "default": None if (default_text or "").startswith("GENERATED ") else default_text,
                "comment": comment,
                "autoincrement": " AS IDENTITY (" in (default_text or ""),
            }
            for name, type_name, nullable, default_text, comment in rows
        ]

    def get_pk_constraint(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> ReflectedPrimaryKeyConstraint:
        query = """SELECT column_name FROM information_schema.key_column_usage
            WHERE :own AND lower(table_name) = lower(:name) ORDER BY ordinal_position"""
        return {"name": None, "constrained_columns": self._column(connection, query, schema, name=table_name)}

    def get_table_comment(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> Any:
        query = "SELECT comment FROM information_schema.tables WHERE :own AND lower(table_name) = lower(:name)"
        return {"text": next(iter(self._column(connection, query, schema, name=table_name)), None)}

    def get_foreign_keys(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[Any]:
        """Lakebed has no foreign keys."""
        return []

    def get_unique_constraints(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[Any]:
        """Only a primary key is unique."""
        return []

    def get_indexes(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[Any]:
        if table_name.lower() in map(str.lower, self.get_view_names(connection, schema)):
            return []
        rows = connection.exec_driver_sql(f"SHOW INDEX FROM {quoted(*filter(None, [schema, table_name]))}")
        return [{"name": name, "column_names": [column], "unique": False} for name, _, column in rows]
