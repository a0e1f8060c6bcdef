-- unnest_generated_lists
SELECT count(*), sum(x) FROM (SELECT unnest(range(id, id + 50000)) AS x FROM range(10000)) lists;

-- unnest_beside_long_text
SELECT sum(length(note || x)) FROM (SELECT repeat('a', 100000) || id AS note, unnest(range(5000)) AS x FROM range(8)) t;

-- one_long_list
SELECT cardinality(range(id + 900000000)) FROM range(1);

-- dates_in_lists
SELECT sum(cardinality(generate_series(DATE '1000-01-01' + CAST(id AS INT), DATE '3000-01-01', INTERVAL 1 DAY)))
FROM range(300);

-- lpad
SELECT sum(length(lpad(CAST(id AS STRING), 200000, 'x'))) FROM range(5000);

-- repeat
SELECT sum(length(repeat(CAST(id AS STRING), 100000))) FROM range(10000);

-- one_long_text
SELECT length(repeat('ab', 900000000));

-- space
SELECT sum(length(space(id + 200000))) FROM range(10000);

-- long_texts_as_results
SELECT repeat(CAST(id AS STRING), 50000) FROM range(5000);

-- long_constant
SELECT sum(length(repeat('a', 300000) || id)) FROM range(10000);

-- long_constant_in_case
SELECT sum(length(upper(CASE WHEN id % 2 = 0 THEN repeat('a', 300000) ELSE repeat('b', 300000) END))) FROM range(10000);

-- long_scalar_subquery
SELECT sum(length(concat((SELECT string_agg(CAST(id AS STRING), ',') FROM range(50000)), id))) FROM range(10000);

-- many_long_columns
SELECT max(length(a)), max(length(a || a)), max(length(upper(a))), max(length(reverse(a))), max(length(hex(a)))
FROM (SELECT repeat(CAST(id AS STRING), 20000) AS a FROM range(5000)) t;

-- doubling_texts
WITH RECURSIVE t (n, s) AS (SELECT 1, 'ab' UNION ALL SELECT n + 1, s || s FROM t WHERE n < 31) SELECT max(length(s)) FROM t;

-- doubling_lists
WITH RECURSIVE t (n, s) AS (SELECT 1, [1] UNION ALL SELECT n + 1, array_concat(s, s) FROM t WHERE n < 30)
SELECT max(cardinality(s)) FROM t;

-- doubling_in_reduce
SELECT length(array_reduce(array_repeat('ab', 31), (a, b) -> a || a));

-- replace
SELECT sum(length(replace(repeat('a', 1000) || id, 'a', repeat('b', 300)))) FROM range(10000);

-- regexp_replace
SELECT sum(length(regexp_replace(repeat('a', 100) || id, 'a', repeat('b', 3000), 'g'))) FROM range(10000);

-- one_split
SELECT cardinality(string_split(repeat('a,', 30000000), ','));

-- split_into_characters
SELECT cardinality(regexp_split_to_array(repeat('a', 40000000), ''));

-- regexp_extract_all
SELECT cardinality(regexp_extract_all(repeat('a', 40000000), 'a'));

-- hex_of_hex
SELECT length(hex(hex(hex(hex(hex(hex(repeat('a', 20000000))))))));

-- format
SELECT sum(length(format(repeat('{0:>900}', 300), id))) FROM range(10000);

-- strftime
SELECT sum(length(strftime(DATE '2020-01-01' + CAST(id AS INT), '%Y' || repeat('-', 60000)))) FROM range(8192);

-- array_repeat
SELECT sum(cardinality(array_repeat(array_repeat(id, 300), 300))) FROM range(10000);

-- array_resize
SELECT sum(cardinality(array_resize([id], 100000, 0))) FROM range(10000);

-- array_to_string
SELECT sum(length(array_to_string(range(id, id + 100), repeat('x', 3000)))) FROM range(10000);

-- lambda_that_captures
SELECT sum(cardinality(transform(range(id, id + 100), x -> note || x)))
FROM (SELECT id, repeat(CAST(id AS STRING), 1000) AS note FROM range(8192)) t;

-- lambda_that_captures_a_list
SELECT sum(cardinality(transform(l, x -> l))) FROM (SELECT range(id, id + 400) AS l FROM range(2000)) t;

-- nested_lambdas
SELECT cardinality(transform(range(30000), x -> transform(range(30000), y -> x + y)));

-- array_select
SELECT cardinality(array_select([range(100000)], array_repeat(1, 5000)));

-- list_as_text
SELECT length(CAST(range(15000000) AS STRING));

-- to_json
SELECT length(to_json(transform(range(3000000), x -> {'a_rather_long_name_for_a_field_of_a_struct': x})));

-- from_json
SELECT cardinality(from_json('[' || repeat('1,', 20000000) || '1]', 'ARRAY<BIGINT>'));

-- json_set
SELECT length(json_set('[' || repeat('1,', 20000000) || '1]', '$[0]', 2));

-- json_contains
SELECT json_contains('[' || repeat('1,', 20000000) || '1]', '2');

-- levenshtein
SELECT damerau_levenshtein(repeat('a', 20000), repeat('b', 20000));

-- array_sort
SELECT cardinality(array_distinct(array_sort(range(12000000))));

-- array_agg
SELECT cardinality(array_agg(id)) FROM range(200000000);

-- array_agg_in_groups
SELECT sum(cardinality(l)) FROM (SELECT array_agg(id) AS l FROM range(60000000) GROUP BY id % 1000) t;

-- string_agg
SELECT length(string_agg(CAST(id AS STRING), repeat('x', 10000))) FROM range(200000);

-- string_agg_in_groups
SELECT sum(length(s)) FROM (SELECT string_agg('a', repeat('x', 1000)) AS s FROM range(2000000) GROUP BY id % 5000) t;

-- greatest_long_text
SELECT count(s) FROM (SELECT max(repeat(CAST(id AS STRING), 5000)) AS s FROM range(50000) GROUP BY id) t;

-- median
SELECT median(id) FROM range(200000000);

-- histogram
SELECT cardinality(histogram(id)) FROM range(10000000);

-- sketches_in_groups
SELECT sum(n) FROM (SELECT approx_count_distinct(id) AS n FROM range(300000) GROUP BY id % 100000) t;

-- count_distinct
SELECT count(DISTINCT id * 7919), count(DISTINCT id * 31) FROM range(30000000);

-- group_by_long_text
SELECT count(*) FROM (SELECT DISTINCT repeat(CAST(id AS STRING), 5000) FROM range(50000)) t;

-- cube
SELECT count(*) FROM (SELECT 1 FROM (SELECT id AS a, id + 1 AS b, id + 2 AS c, id + 3 AS d, id + 4 AS e, id + 5 AS f
FROM range(300000)) t GROUP BY CUBE (a, b, c, d, e, f)) sets;

-- array_agg_over_growing_frame
SELECT sum(cardinality(l)) FROM (SELECT array_agg(id) OVER (ORDER BY id) AS l FROM range(30000)) t;

-- string_agg_over_growing_frame
SELECT sum(length(s)) FROM (SELECT string_agg(CAST(id AS STRING), ',') OVER (ORDER BY id) AS s FROM range(30000)) t;

-- array_agg_over_whole_partition
SELECT sum(cardinality(l)) FROM (SELECT array_agg(id) OVER () AS l FROM range(30000)) t;

-- first_list_of_partition
SELECT sum(cardinality(l)) FROM (SELECT first_value(range(if(id = 0, 100000, 0))) OVER (ORDER BY id) AS l
FROM range(10000)) t;

-- lag_with_long_default
SELECT sum(cardinality(l)) FROM (SELECT lag([id], 20000, range(100000)) OVER (ORDER BY id) AS l FROM range(1000)) t;

-- one_large_partition
SELECT max(n) FROM (SELECT sum(id) OVER (ORDER BY id % 1000, id) AS n FROM range(30000000)) t;

-- sliding_median
SELECT max(n) FROM (SELECT median(id) OVER (ORDER BY id ROWS 1000 PRECEDING) AS n FROM range(3000000)) t;

-- sort_long_texts
SELECT repeat(CAST(id AS STRING), 5000) AS s FROM range(50000) ORDER BY s;

-- top_long_texts
SELECT repeat(CAST(id AS STRING), 20000) AS s FROM range(20000) ORDER BY s DESC LIMIT 9000;

-- top_long_texts_in_groups
SELECT count(s) FROM (SELECT repeat(CAST(id AS STRING), 5000) AS s, id FROM range(50000)
QUALIFY row_number() OVER (PARTITION BY id % 20000 ORDER BY id) <= 2) t;

-- join_copies_a_list
SELECT sum(cardinality(array_append(l, b.id))) FROM (SELECT id, range(id, 100000) AS l FROM range(2)) a
JOIN range(10000) b ON a.id = b.id % 2;

-- cross_join_copies_a_text
SELECT sum(length(s || b.id)) FROM (SELECT repeat(CAST(id AS STRING), 200000) AS s FROM range(2)) a, range(10000) b;

-- join_of_long_texts
SELECT count(*) FROM (SELECT id, repeat(CAST(id AS STRING), 4000) AS s FROM range(50000)) a
JOIN (SELECT id, repeat(CAST(id AS STRING), 4001) AS s FROM range(50000)) b ON a.id = b.id AND a.s < b.s;

-- range_join
SELECT count(*) FROM range(20000000) a JOIN range(20000000) b ON a.id BETWEEN b.id AND b.id + 1;

-- shared_long_texts
WITH t AS MATERIALIZED (SELECT id, repeat(CAST(id + random() AS STRING), 1000) AS s FROM range(50000))
SELECT max(s) > '' FROM t UNION ALL SELECT min(s) > '' FROM t;

-- in_subquery
SELECT count(*) FROM range(1000) WHERE id * 7919 NOT IN (SELECT nullif(id * 104729, 1) FROM range(60000000));

-- array_of_subquery
SELECT cardinality(ARRAY(SELECT id FROM range(100000000)));

-- write_and_read_long_texts
CREATE TABLE t AS SELECT id, repeat(md5(CAST(id AS STRING)), 2000) AS s FROM range(20000);
SELECT sum(length(upper(s))) FROM t;
UPDATE t SET s = s || 'x';
OPTIMIZE t;

-- write_and_read_one_repeated_text
CREATE TABLE t AS SELECT id, repeat('a', 100000) AS s FROM range(20000);
SELECT sum(length(s || id)) FROM t;
SELECT * FROM t;

-- write_and_read_long_lists
CREATE TABLE t AS SELECT id, array_repeat(id, 10000) AS l FROM range(10000);
SELECT sum(array_sum(l)) FROM t;

-- write_and_read_lists_of_structs
CREATE TABLE t AS SELECT id, array_repeat({'a': id, 'b': 'x'}, 3000) AS l FROM range(10000);
SELECT sum(cardinality(l)) FROM t;

-- upsert_long_texts
CREATE TABLE t (id BIGINT PRIMARY KEY, s STRING);
UPSERT INTO t SELECT id, repeat(md5(CAST(id AS STRING)), 1000) FROM range(30000);
MERGE INTO t USING range(30000) r ON t.id = r.id WHEN MATCHED THEN UPDATE SET s = s || 'x';

-- returning
CREATE TABLE t (id BIGINT PRIMARY KEY, s STRING);
INSERT INTO t SELECT id, repeat(md5(CAST(id AS STRING)), 1000) FROM range(30000) RETURNING *;

-- on_conflict
CREATE TABLE t (id BIGINT PRIMARY KEY, s STRING);
INSERT INTO t SELECT id, repeat(md5(CAST(id AS STRING)), 1000) FROM range(30000) ON CONFLICT DO NOTHING;

-- long_default
CREATE TABLE t (id BIGINT, s STRING DEFAULT repeat('a', 100000), g STRING GENERATED ALWAYS AS (lpad('', id * 10)));
INSERT INTO t (id) SELECT id FROM range(10000);

-- temporary_table
CREATE TEMPORARY TABLE t AS SELECT id, md5(CAST(id AS STRING)) || md5(CAST(-id AS STRING)) AS s FROM range(20000000);

-- text_files
COPY (SELECT id, repeat(CAST(id AS STRING), 10000) AS s FROM range(20000)) TO 'long.csv.zst';
COPY (SELECT id, repeat(CAST(id AS STRING), 10000) AS s FROM range(20000)) TO 'long.json.zst';
SELECT sum(length(s)) FROM read_csv('long.csv.zst', all_varchar => true);
SELECT sum(length(s)) FROM read_json('long.json.zst');

-- parquet_file
COPY (SELECT id, repeat(CAST(id AS STRING), 10000) AS s FROM range(20000)) TO 'long.parquet';
SELECT sum(length(s)) FROM 'long.parquet';

-- json_sparse_keys
COPY (SELECT map('g'||id%20, map('k'||id DIV 20%150,'x')) AS m FROM range(300000)) TO 'e.json';
CREATE TABLE t AS SELECT * FROM 'e.json';

-- json_sparse_lists
COPY (SELECT array_repeat(map('k'||id%150,'x'),30) AS events FROM range(20000)) TO 'e.json';
SELECT sum(cardinality(events)) FROM 'e.json';

-- json_long_array
COPY (SELECT array_repeat(1,4000000) l FROM range(4)) TO 'l.json.zst';
SELECT sum(cardinality(l)) FROM 'l.json.zst';

-- regex_from_column
SELECT count(*) FROM (SELECT '^\w{1,64}@\w{1,64}\.x' || id AS p FROM range(300)) r WHERE
regexp_like('ann@example.org', p);

-- parquet_skewed_texts
COPY (SELECT if(id<1000000,'x',repeat('a',100000)||id) AS s FROM range(1008000)) TO 's.parquet';
SELECT sum(length(s)) FROM 's.parquet';

-- csv_of_structs
SELECT array_repeat({'a_rather_long_name_for_a_field_of_a_struct': id%2=0}, 1500) FROM range(4096);

-- copy_json_of_structs
COPY (SELECT array_repeat({'a_rather_long_name_for_a_field_of_a_struct': id%2=0}, 1500) l FROM range(4096)) TO
'o.json.zst';

-- cast_structs_to_text
SELECT sum(length(CAST(array_repeat({'a_rather_long_name_for_a_field_of_a_struct': id%2=0}, 1500) AS STRING))) FROM
range(4096);

-- from_json_wide
SELECT sum(cardinality(from_json('['||repeat('{},',1000+id%2)||'{}]',
'ARRAY<STRUCT<a:STRING,b:STRING,c:STRING,d:STRING,e:STRING,f:STRING,g:STRING,h:STRING>>'))) FROM range(8192);

-- zorder_by_long_text
CREATE TABLE t AS SELECT id, id*7919%1000 AS b, repeat(md5(CAST(id AS STRING)),1000) s FROM range(40000);
OPTIMIZE t ZORDER BY (b,s);

-- window_max_of_lists
SELECT sum(cardinality(h)) FROM (SELECT max(l) OVER (ORDER BY id) h FROM (SELECT id, range(if(id=0,20000,0)) l FROM
range(8192)));

-- array_mode
SELECT array_mode(range(id,5000000)) FROM range(1);

-- array_distinct
SELECT cardinality(array_distinct(range(id,6400000))) FROM range(1);

-- csv_50mb_lines
COPY (SELECT id, repeat('a',50000000+id) s FROM range(12)) TO 'l.csv.zst';
SELECT sum(length(s)) FROM 'l.csv.zst';

-- regex_40mb_pattern
SELECT regexp_like('a',s) FROM (SELECT repeat('a,', 20000000 + id) AS s FROM range(1)) t;
