-- Every transform, buckets over one column and over two, and a change of partitioning.
CREATE TABLE by_time (d DATE, ts TIMESTAMP, tz TIMESTAMPTZ, ns TIMESTAMP_NS)
  PARTITIONED BY (years(d), months(ts), days(tz), hours(ns));
INSERT INTO by_time VALUES ('1969-12-31', '1969-12-31 23:59:59', '1970-01-01 01:00:00+02:00', '1969-12-31 23:59:59.999999999'),
  ('2024-02-29', '2024-02-29 10:00:00', '2024-02-29 23:30:00-01:00', '2024-02-29 10:59:00'), (NULL, NULL, NULL, NULL);
CREATE TABLE by_value (i INT, s STRING, n DECIMAL(9, 2), u UUID, k STRING)
  PARTITIONED BY (truncate(10, i), truncate(2, s), bucket(16, n), bucket(16, u), k) CLUSTERED BY (i, s) INTO 8 BUCKETS;
INSERT INTO by_value VALUES (-1, 'äöü', 14.20, 'f79c3e09-677c-4bbd-a479-3f349cb785e7', 'a/b'), (34, 'iceberg', -0.01, NULL, ''),
  (NULL, 'x', NULL, NULL, NULL);
CREATE TABLE evolving (id BIGINT, region STRING) CLUSTERED BY (id) INTO 4 BUCKETS SORTED BY (id DESC)
  PROPERTIES ('max_inline_size' = 0);
INSERT INTO evolving VALUES (34, 'eu'), (1, 'us'), (2, 'eu');
ALTER TABLE evolving ADD PARTITION FIELD region;
INSERT INTO evolving VALUES (3, 'us');
OPTIMIZE evolving;
