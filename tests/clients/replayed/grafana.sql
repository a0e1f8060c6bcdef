-- Queries of the forms with which Grafana's data source connects and fills its query builder.
-- gives 1600
SELECT current_setting('server_version_num')::int/100 as version;
SELECT extversion FROM pg_extension WHERE extname = 'timescaledb';
-- gives [('orders',)]
SELECT CASE WHEN quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1), array_upper(string_to_array(current_setting('search_path'), ','), 1)) as i,
      string_to_array(current_setting('search_path'), ',') s
  ) THEN quote_ident(table_name) ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
FROM information_schema.tables
WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog', '_timescaledb_cache')
ORDER BY 1;
-- gives ('amount', 'numeric')
SELECT quote_ident(column_name) AS "column", data_type AS "type"
FROM information_schema.columns
WHERE CASE WHEN array_length(parse_ident('orders'), 1) = 2
  THEN quote_ident(table_schema) = (parse_ident('orders'))[1] AND quote_ident(table_name) = (parse_ident('orders'))[2]
  ELSE quote_ident(table_name) = 'orders' END;
-- gives 1704067200
SELECT floor(extract(epoch from timestamptz '2024-01-01 00:04:00+00') / 300) * 300 AS "time", avg(amount)
FROM orders WHERE now() BETWEEN '2024-01-01T00:00:00Z' AND '2999-01-01T00:00:00.123Z' GROUP BY 1 ORDER BY 1;
