-- PostgreSQL's functions about the catalog and the connection, one to a line. They stand on these native ones:
--   lakebed_oid(kind, text)              the OID that a name or a number stands for
--   lakebed_fact(fact, oid, number)      one fact of an object, as text
--   lakebed_has_privilege(oid, text)     whether the user holds one of the privileges
--   lakebed_setting(name), lakebed_set(name, value, is_local), lakebed_quote_ident(text)

-- The connection.
CREATE FUNCTION version() AS 'PostgreSQL ' || current_setting('server_version');
CREATE FUNCTION current_database() AS current_catalog;
CREATE FUNCTION current_role() AS current_user;
CREATE FUNCTION current_schemas(is_implicit) AS CASE WHEN is_implicit THEN ['pg_catalog', current_schema()] ELSE [current_schema()] END;
CREATE FUNCTION current_setting(name) AS coalesce(lakebed_setting(name), error('there is no setting ' || name));
CREATE FUNCTION current_setting(name, may_be_missing) AS CASE WHEN may_be_missing THEN lakebed_setting(name) ELSE current_setting(name) END;
CREATE FUNCTION set_config(name, value, is_local) AS lakebed_set(name, value, is_local);
CREATE FUNCTION pg_backend_pid() AS CAST(lakebed_setting('backend_pid') AS INT);
CREATE FUNCTION pg_is_in_recovery() AS false;
CREATE FUNCTION pg_client_encoding() AS 'UTF8';
CREATE FUNCTION getdatabaseencoding() AS 'UTF8';
CREATE FUNCTION pg_encoding_to_char(encoding) AS CASE WHEN encoding = 6 THEN 'UTF8' ELSE '' END;
CREATE FUNCTION pg_my_temp_schema() AS coalesce(lakebed_oid('schema', 'pg_temp'), 0);
CREATE FUNCTION pg_is_other_temp_schema(id) AS false;

-- Names.
CREATE FUNCTION quote_ident(name) AS lakebed_quote_ident(name);
CREATE FUNCTION parse_ident(name) AS array_transform(regexp_extract_all(name, '"(?:[^"]|"")*"|[^.\s]+', 0), part -> CASE WHEN starts_with(part, '"') THEN replace(substr(part, 2, length(part) - 2), '""', '"') ELSE lower(part) END);
CREATE FUNCTION to_regclass(name) AS lakebed_fact('relation', lakebed_oid('relation', name), 0);
CREATE FUNCTION to_regtype(name) AS lakebed_oid('type', name);
CREATE FUNCTION to_regnamespace(name) AS lakebed_oid('schema', name);
CREATE FUNCTION format_type(id, modifier) AS lakebed_fact('type', id, coalesce(modifier, -1));
CREATE FUNCTION pg_get_userbyid(id) AS lakebed_fact('name', id, 0);
CREATE FUNCTION pg_table_is_visible(id) AS CAST(lakebed_fact('is visible', id, 0) AS BOOLEAN);
CREATE FUNCTION pg_type_is_visible(id) AS id IS NOT NULL;
CREATE FUNCTION pg_function_is_visible(id) AS id IS NOT NULL;
CREATE FUNCTION pg_collation_is_visible(id) AS id IS NOT NULL;

-- Definitions.
CREATE FUNCTION obj_description(id) AS lakebed_fact('comment', id, 0);
CREATE FUNCTION obj_description(id, kind) AS lakebed_fact('comment', id, 0);
CREATE FUNCTION shobj_description(id, kind) AS lakebed_fact('comment', id, 0);
CREATE FUNCTION col_description(id, place) AS lakebed_fact('comment', id, place);
CREATE FUNCTION pg_get_expr(expression, id) AS CAST(expression AS STRING);
CREATE FUNCTION pg_get_expr(expression, id, is_pretty) AS CAST(expression AS STRING);
CREATE FUNCTION pg_get_viewdef(id) AS lakebed_fact('definition', lakebed_oid('relation', id), 0);
CREATE FUNCTION pg_get_viewdef(id, is_pretty) AS pg_get_viewdef(id);
CREATE FUNCTION pg_get_indexdef(id) AS lakebed_fact('definition', id, 0);
CREATE FUNCTION pg_get_indexdef(id, place, is_pretty) AS lakebed_fact('definition', id, place);
CREATE FUNCTION pg_get_constraintdef(id) AS lakebed_fact('definition', id, 0);
CREATE FUNCTION pg_get_constraintdef(id, is_pretty) AS lakebed_fact('definition', id, 0);

-- These describe kinds of object that a lake does not have.
CREATE FUNCTION pg_get_serial_sequence(relation, name) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_get_partkeydef(id) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_get_ruledef(id, is_pretty) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_get_triggerdef(id, is_pretty) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_get_statisticsobjdef_columns(id) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_get_function_result(id) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_get_function_arguments(id) AS CAST(NULL AS STRING);
CREATE FUNCTION pg_tablespace_location(id) AS '';
CREATE FUNCTION pg_partition_ancestors(id) AS unnest(CAST([] AS BIGINT[]));
CREATE FUNCTION pg_stat_get_numscans(id) AS CAST(NULL AS BIGINT);
CREATE FUNCTION pg_advisory_unlock_all() AS CAST(NULL AS STRING);
CREATE FUNCTION pg_relation_is_publishable(id) AS false;

-- Sizes.
CREATE FUNCTION pg_relation_size(id) AS CAST(lakebed_fact('bytes', lakebed_oid('relation', id), 0) AS BIGINT);
CREATE FUNCTION pg_table_size(id) AS pg_relation_size(id);
CREATE FUNCTION pg_total_relation_size(id) AS pg_relation_size(id);
CREATE FUNCTION pg_indexes_size(id) AS 0;
CREATE FUNCTION pg_size_pretty(bytes) AS CASE WHEN abs(bytes) < 10240 THEN bytes || ' bytes' WHEN abs(bytes) < 10485248 THEN CAST(round(bytes / 1024) AS BIGINT) || ' kB' WHEN abs(bytes) < 10736893952 THEN CAST(round(bytes / 1048576) AS BIGINT) || ' MB' ELSE CAST(round(bytes / 1073741824) AS BIGINT) || ' GB' END;

-- Privileges. They are NULL for any user but the session's.
CREATE FUNCTION has_table_privilege(id, wanted) AS lakebed_has_privilege(lakebed_oid('relation', id), wanted);
CREATE FUNCTION has_schema_privilege(id, wanted) AS lakebed_has_privilege(lakebed_oid('schema', id), wanted);
CREATE FUNCTION has_database_privilege(id, wanted) AS lakebed_has_privilege(lakebed_oid('database', id), wanted);
CREATE FUNCTION has_any_column_privilege(id, wanted) AS has_table_privilege(id, wanted);
CREATE FUNCTION has_column_privilege(id, name, wanted) AS has_table_privilege(id, wanted);
CREATE FUNCTION lakebed_is_self(who) AS lakebed_oid('role', who) = lakebed_oid('role', current_user);
CREATE FUNCTION has_table_privilege(who, id, wanted) AS CASE WHEN lakebed_is_self(who) THEN has_table_privilege(id, wanted) END;
CREATE FUNCTION has_schema_privilege(who, id, wanted) AS CASE WHEN lakebed_is_self(who) THEN has_schema_privilege(id, wanted) END;
CREATE FUNCTION has_database_privilege(who, id, wanted) AS CASE WHEN lakebed_is_self(who) THEN has_database_privilege(id, wanted) END;
CREATE FUNCTION has_any_column_privilege(who, id, wanted) AS has_table_privilege(who, id, wanted);
CREATE FUNCTION has_column_privilege(who, id, name, wanted) AS has_table_privilege(who, id, wanted);
CREATE FUNCTION pg_has_role(id, wanted) AS lakebed_is_self(id);

-- What the JDBC driver reads keys and keywords with.
CREATE FUNCTION _pg_expandarray(elements) AS unnest(array_transform(generate_series(1, cardinality(elements)), place -> {'x': elements[place], 'n': place}));
