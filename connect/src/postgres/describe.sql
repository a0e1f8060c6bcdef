-- One JSON object for each relation of the schema {schema} that meets {condition}. It takes no lock on them.
WITH RECURSIVE chosen AS (
    SELECT c.oid AS id, relname, relkind, relnatts, relfilenode, reltuples, relreplident, relpersistence, relhassubclass
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = {schema} AND {condition}
), descendants (root, id, attachment) AS (
    SELECT inhparent, inhrelid, xmin::text
    FROM pg_catalog.pg_inherits WHERE inhparent IN (SELECT id FROM chosen WHERE relkind = 'p')
    UNION ALL
    SELECT root, inhrelid, link.xmin::text FROM descendants JOIN pg_catalog.pg_inherits link ON inhparent = id
), unwrapped (relation, number, type, modifier, outer_type, arrays, depth) AS (
    -- Domains and arrays lead to the type beneath them. The outer type is the one that a result names.
    SELECT attrelid, attnum, atttypid, atttypmod, atttypid, 0, 0
    FROM pg_catalog.pg_attribute WHERE attrelid IN (SELECT id FROM chosen) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT relation, number,
        CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END,
        CASE WHEN typtype = 'd' THEN typtypmod ELSE modifier END,
        CASE WHEN typtype = 'd' AND arrays = 0 THEN typbasetype ELSE outer_type END,
        arrays + (typtype <> 'd')::int, depth + 1
    FROM unwrapped JOIN pg_catalog.pg_type t ON t.oid = type
    WHERE typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc
), columns AS (
    SELECT relation, json_agg(json_build_object(
        'name', attname, 'number', attnum, 'revision', a.xmin::text, 'generated', attgenerated::text,
        'type_name', typname, 'modifier', modifier, 'arrays', arrays, 'outer_type', outer_type::int8,
        'is_built_in', typnamespace = 'pg_catalog'::regnamespace, 'is_enum', typtype = 'e',
        'declaration', pg_catalog.format_type(atttypid, atttypmod),
        'is_deterministic', coalesce((SELECT collisdeterministic FROM pg_catalog.pg_collation WHERE oid = attcollation), true),
        'labels', CASE WHEN typtype = 'e' THEN
            (SELECT json_agg(enumlabel ORDER BY oid) FROM pg_catalog.pg_enum WHERE enumtypid = t.oid) END,
        'label_revisions', CASE WHEN typtype = 'e' THEN
            (SELECT json_agg(xmin::text ORDER BY oid) FROM pg_catalog.pg_enum WHERE enumtypid = t.oid) END,
        'initial_value', CASE WHEN atthasmissing THEN attmissingval::text END,
        'partitions_have_initial_values', EXISTS (
            SELECT FROM descendants JOIN pg_catalog.pg_attribute own ON own.attrelid = id
            WHERE root = relation AND own.attname = a.attname AND own.atthasmissing)
    ) ORDER BY attnum) AS list
    FROM (SELECT DISTINCT ON (relation, number) * FROM unwrapped ORDER BY relation, number, depth DESC) innermost
    JOIN pg_catalog.pg_attribute a ON attrelid = relation AND attnum = number
    JOIN pg_catalog.pg_type t ON t.oid = type
    GROUP BY relation
)
SELECT json_build_object(
    'id', id::int8, 'name', relname, 'kind', relkind::text, 'last_number', relnatts, 'storage', relfilenode::text,
    'rows', reltuples, 'identity', relreplident::text, 'is_logged', relpersistence = 'p', 'has_children', relhassubclass,
    'is_utf8', current_setting('server_encoding') = 'UTF8',
    'columns', coalesce(list, '[]'),
    'key', (
        SELECT json_build_object('numbers', (indkey::int2[])[0:indnkeyatts - 1], 'is_immediate', indimmediate,
            'id', coalesce((SELECT min(oid::int8) FROM pg_catalog.pg_constraint
                WHERE conrelid = indrelid AND conindid = indexrelid AND contype = 'p'), indexrelid::int8))
        FROM pg_catalog.pg_index
        WHERE indrelid = id AND CASE WHEN relreplident = 'i' THEN indisreplident ELSE indisprimary END),
    'partitions', (
        SELECT coalesce(json_agg(json_build_object(
            'id', p.oid::int8, 'storage', p.relfilenode::text, 'kind', p.relkind::text, 'identity', p.relreplident::text,
            'is_logged', p.relpersistence = 'p', 'attachment', attachment) ORDER BY p.oid), '[]')
        FROM descendants JOIN pg_catalog.pg_class p ON p.oid = descendants.id WHERE root = chosen.id),
    'publications', (
        SELECT coalesce(json_object_agg(pubname, member.oid::int8), '{}')
        FROM pg_catalog.pg_publication_rel member JOIN pg_catalog.pg_publication p ON p.oid = prpubid WHERE prrelid = id)
)
FROM chosen LEFT JOIN columns ON relation = id
ORDER BY relname
