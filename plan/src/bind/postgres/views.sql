-- The views of pg_catalog, with the columns of PostgreSQL 16 that its clients read. They stand on the tables
-- lakebed_roles, lakebed_databases, lakebed_schemas, lakebed_relations, lakebed_columns, lakebed_constraints,
-- lakebed_types and lakebed_settings, which have only what the user may see.

CREATE VIEW pg_catalog.pg_namespace AS
SELECT oid, name AS nspname, owner AS nspowner, NULL::STRING[] AS nspacl
FROM pg_catalog.lakebed_schemas;

CREATE VIEW pg_catalog.pg_class AS
SELECT oid, name AS relname, namespace AS relnamespace, 0 AS reltype, 0 AS reloftype, owner AS relowner,
  CASE kind WHEN 'i' THEN 403 WHEN 'v' THEN 0 ELSE 2 END AS relam, 0 AS relfilenode, 0 AS reltablespace,
  coalesce((bytes + 8191) // 8192, 0) AS relpages, coalesce(row_count, -1)::DOUBLE AS reltuples, 0 AS relallvisible,
  0 AS reltoastrelid, has_key AS relhasindex, false AS relisshared,
  CASE WHEN is_temporary THEN 't' ELSE 'p' END AS relpersistence, kind AS relkind, width AS relnatts, checks AS relchecks,
  false AS relhasrules, false AS relhastriggers, false AS relhassubclass, false AS relrowsecurity,
  false AS relforcerowsecurity, true AS relispopulated, 'd' AS relreplident, false AS relispartition,
  NULL::STRING[] AS relacl, NULL::STRING[] AS reloptions, NULL::STRING AS relpartbound
FROM pg_catalog.lakebed_relations;

CREATE VIEW pg_catalog.pg_attribute AS
SELECT relation AS attrelid, name AS attname, type_oid AS atttypid, bytes AS attlen, position AS attnum, -1 AS attcacheoff,
  modifier AS atttypmod, is_array::INT AS attndims, bytes BETWEEN 1 AND 8 AS attbyval, 'i' AS attalign,
  CASE WHEN bytes > 0 THEN 'p' ELSE 'x' END AS attstorage, '' AS attcompression, is_required AS attnotnull,
  expression IS NOT NULL AS atthasdef, false AS atthasmissing, identity AS attidentity,
  CASE WHEN is_computed THEN 's' ELSE '' END AS attgenerated, false AS attisdropped, true AS attislocal, 0 AS attinhcount,
  -1 AS attstattarget, 0 AS attcollation, NULL::STRING[] AS attacl, NULL::STRING[] AS attoptions,
  NULL::STRING[] AS attfdwoptions
FROM pg_catalog.lakebed_columns;

CREATE VIEW pg_catalog.pg_attrdef AS
SELECT relation + position AS oid, relation AS adrelid, position AS adnum, expression AS adbin
FROM pg_catalog.lakebed_columns
WHERE expression IS NOT NULL;

CREATE VIEW pg_catalog.pg_type AS
SELECT oid, name AS typname, 11 AS typnamespace, 10 AS typowner, bytes AS typlen, bytes BETWEEN 1 AND 8 AS typbyval,
  'b' AS typtype, category AS typcategory, false AS typispreferred, true AS typisdefined, ',' AS typdelim, 0 AS typrelid,
  element AS typelem, array_type AS typarray,
  CASE WHEN element > 0 THEN 'array_in' ELSE name || 'in' END AS typinput,
  CASE WHEN element > 0 THEN 'array_out' ELSE name || 'out' END AS typoutput,
  CASE WHEN element > 0 THEN 'array_recv' ELSE name || 'recv' END AS typreceive,
  CASE WHEN element > 0 THEN 'array_send' ELSE name || 'send' END AS typsend,
  'i' AS typalign, CASE WHEN bytes > 0 THEN 'p' ELSE 'x' END AS typstorage, false AS typnotnull, 0 AS typbasetype,
  -1 AS typtypmod, 0 AS typndims, 0 AS typcollation, NULL::STRING AS typdefaultbin, NULL::STRING AS typdefault,
  NULL::STRING[] AS typacl
FROM pg_catalog.lakebed_types;

CREATE VIEW pg_catalog.pg_constraint AS
SELECT oid, name AS conname, namespace AS connamespace, CASE WHEN key_index IS NULL THEN 'c' ELSE 'p' END AS contype,
  false AS condeferrable, false AS condeferred, true AS convalidated, relation AS conrelid, 0 AS contypid,
  coalesce(key_index, 0) AS conindid, 0 AS conparentid, 0 AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype,
  ' ' AS confmatchtype, true AS conislocal, 0 AS coninhcount, false AS connoinherit, positions AS conkey,
  NULL::BIGINT[] AS confkey, CASE WHEN key_index IS NULL THEN substr(definition, 7) END AS conbin
FROM pg_catalog.lakebed_constraints;

CREATE VIEW pg_catalog.pg_index AS
SELECT key_index AS indexrelid, relation AS indrelid, cardinality(positions) AS indnatts,
  cardinality(positions) AS indnkeyatts, true AS indisunique, false AS indnullsnotdistinct, true AS indisprimary,
  false AS indisexclusion, true AS indimmediate, false AS indisclustered, true AS indisvalid, false AS indcheckxmin,
  true AS indisready, true AS indislive, false AS indisreplident, positions AS indkey,
  array_repeat(0, cardinality(positions)) AS indcollation, array_repeat(0, cardinality(positions)) AS indclass,
  array_repeat(0, cardinality(positions)) AS indoption, NULL::STRING AS indexprs, NULL::STRING AS indpred
FROM pg_catalog.lakebed_constraints
WHERE key_index IS NOT NULL;

CREATE VIEW pg_catalog.pg_description AS
SELECT * FROM (
  SELECT oid AS objoid, 1259 AS classoid, 0 AS objsubid, comment AS description FROM pg_catalog.lakebed_relations
  UNION ALL SELECT relation, 1259, position, comment FROM pg_catalog.lakebed_columns
  UNION ALL SELECT oid, 2615, 0, comment FROM pg_catalog.lakebed_schemas
)
WHERE description IS NOT NULL;

CREATE VIEW pg_catalog.pg_database AS
SELECT oid, name AS datname, owner AS datdba, 6 AS encoding, 'c' AS datlocprovider, false AS datistemplate,
  true AS datallowconn, -1 AS datconnlimit, 1663 AS dattablespace, 'C' AS datcollate, 'C' AS datctype,
  NULL::STRING AS daticulocale, NULL::STRING AS daticurules, NULL::STRING AS datcollversion, NULL::STRING[] AS datacl
FROM pg_catalog.lakebed_databases;

CREATE VIEW pg_catalog.pg_roles AS
SELECT name AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb,
  true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit, '********' AS rolpassword,
  NULL::TIMESTAMPTZ AS rolvaliduntil, false AS rolbypassrls, NULL::STRING[] AS rolconfig, oid
FROM pg_catalog.lakebed_roles;

CREATE VIEW pg_catalog.pg_user AS
SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb, rolsuper AS usesuper, rolreplication AS userepl,
  rolbypassrls AS usebypassrls, rolpassword AS passwd, rolvaliduntil AS valuntil, rolconfig AS useconfig
FROM pg_catalog.pg_roles;

CREATE VIEW pg_catalog.pg_am AS
SELECT * FROM (VALUES (2, 'lakebed', 't'), (403, 'btree', 'i')) methods (oid, amname, amtype);

-- The words of Lakebed's own that drivers are to quote, beyond those of standard SQL.
CREATE VIEW pg_catalog.pg_get_keywords AS
SELECT word, 'R' AS catcode, false AS barelabel, 'reserved' AS catdesc, 'requires AS' AS baredesc
FROM unnest(['ilike', 'limit', 'offset', 'qualify', 'returning']) words (word);

CREATE VIEW pg_catalog.pg_tablespace AS
SELECT 1663 AS oid, 'pg_default' AS spcname, 10 AS spcowner, NULL::STRING[] AS spcacl, NULL::STRING[] AS spcoptions;

CREATE VIEW pg_catalog.pg_foreign_table AS
SELECT oid AS ftrelid, 0 AS ftserver, NULL::STRING[] AS ftoptions FROM pg_catalog.lakebed_relations WHERE kind = 'f';

CREATE VIEW pg_catalog.pg_settings AS
SELECT name, setting, NULL::STRING AS unit, 'Lakebed' AS category, NULL::STRING AS short_desc, NULL::STRING AS extra_desc,
  'user' AS context, 'string' AS vartype, 'session' AS source, NULL::STRING AS min_val, NULL::STRING AS max_val,
  NULL::STRING[] AS enumvals, setting AS boot_val, setting AS reset_val, false AS pending_restart
FROM pg_catalog.lakebed_settings;

CREATE VIEW pg_catalog.pg_tables AS
SELECT lakebed_fact('name', namespace, 0) AS schemaname, name AS tablename, pg_get_userbyid(owner) AS tableowner,
  NULL::STRING AS tablespace, has_key AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM pg_catalog.lakebed_relations
WHERE kind = 'r';

CREATE VIEW pg_catalog.pg_views AS
SELECT lakebed_fact('name', namespace, 0) AS schemaname, name AS viewname, pg_get_userbyid(owner) AS viewowner, definition
FROM pg_catalog.lakebed_relations
WHERE kind = 'v';

CREATE VIEW pg_catalog.pg_matviews AS
SELECT lakebed_fact('name', namespace, 0) AS schemaname, name AS matviewname, pg_get_userbyid(owner) AS matviewowner,
  NULL::STRING AS tablespace, has_key AS hasindexes, true AS ispopulated, definition
FROM pg_catalog.lakebed_relations
WHERE kind = 'm';

CREATE VIEW pg_catalog.pg_indexes AS
SELECT lakebed_fact('name', namespace, 0) AS schemaname, lakebed_fact('name', relation, 0) AS tablename, name AS indexname,
  NULL::STRING AS tablespace, pg_get_indexdef(key_index) AS indexdef
FROM pg_catalog.lakebed_constraints
WHERE key_index IS NOT NULL;

CREATE VIEW pg_catalog.pg_stat_user_tables AS
SELECT oid AS relid, lakebed_fact('name', namespace, 0) AS schemaname, name AS relname, row_count AS n_live_tup
FROM pg_catalog.lakebed_relations
WHERE kind IN ('r', 'm');

-- In a connection by PostgreSQL's protocol, this takes the place of Lakebed's own, which has Lakebed's names of types.
CREATE VIEW information_schema.columns AS
SELECT current_catalog AS table_catalog, lakebed_fact('name', r.namespace, 0) AS table_schema, r.name AS table_name,
  c.name AS column_name, position AS ordinal_position, CASE WHEN NOT is_computed THEN expression END AS column_default,
  CASE WHEN is_required THEN 'NO' ELSE 'YES' END AS is_nullable,
  CASE WHEN is_array THEN 'ARRAY' ELSE format_type(type_oid, -1) END AS data_type,
  CASE WHEN type_name = 'varchar' THEN modifier - 4 END AS character_maximum_length,
  CASE WHEN type_name = 'varchar' THEN 4 * (modifier - 4) END AS character_octet_length,
  CASE type_name WHEN 'numeric' THEN (modifier - 4) // 65536 WHEN 'int2' THEN 16 WHEN 'int4' THEN 32 WHEN 'int8' THEN 64
    WHEN 'float4' THEN 24 WHEN 'float8' THEN 53 END AS numeric_precision,
  CASE WHEN type_name = 'numeric' THEN 10 WHEN type_name ~ '^(int|float)[248]' THEN 2 END AS numeric_precision_radix,
  CASE WHEN type_name = 'numeric' THEN (modifier - 4) % 65536 WHEN type_name ~ '^int[248]' THEN 0 END AS numeric_scale,
  CASE WHEN type_name LIKE 'time%' THEN 6 WHEN type_name = 'date' THEN 0 END AS datetime_precision,
  NULL::STRING AS collation_name, NULL::STRING AS domain_name,
  current_catalog AS udt_catalog, 'pg_catalog' AS udt_schema, type_name AS udt_name,
  CASE WHEN identity = '' THEN 'NO' ELSE 'YES' END AS is_identity,
  CASE identity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END AS identity_generation,
  CASE WHEN is_computed THEN 'ALWAYS' ELSE 'NEVER' END AS is_generated,
  CASE WHEN is_computed THEN expression END AS generation_expression,
  CASE WHEN kind = 'r' THEN 'YES' ELSE 'NO' END AS is_updatable, c.comment
FROM pg_catalog.lakebed_columns c JOIN pg_catalog.lakebed_relations r ON r.oid = c.relation
WHERE kind <> 'i';

CREATE VIEW information_schema.constraint_column_usage AS
SELECT table_catalog, table_schema, table_name, column_name, constraint_catalog, constraint_schema, constraint_name
FROM information_schema.key_column_usage;
