-- A floor, horizons that differ by table, a tag behind its horizon, and a purged table.
CREATE TABLE short (id INT) PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0, 'max_inline_size' = 0);
INSERT INTO short VALUES (1), (2), (3);
DELETE FROM short WHERE id = 1;
ALTER TABLE short CREATE TAG kept;
CREATE TABLE purged PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0) AS SELECT 1 AS x;
DROP TABLE purged;
CREATE TABLE long PROPERTIES ('vacuum.grace' = 0) AS SELECT 1 AS x;
DELETE FROM short WHERE id = 2;
INSERT INTO long VALUES (2);
INSERT INTO short VALUES (4);
OPTIMIZE short;
VACUUM;
DELETE FROM short WHERE id = 3;
