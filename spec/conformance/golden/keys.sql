-- Keys of each encoding, a run of two levels, Roaring runs, and tombstones.
BEGIN;
CREATE TABLE big (id BIGINT PRIMARY KEY, v STRING) PROPERTIES ('max_inline_size' = 0);
INSERT INTO big SELECT id * id - 90000, 'v' || id FROM range(1500);
DELETE FROM big WHERE id NOT IN (-90000, -89999, 0, 601, 2157001);
CREATE TABLE sparse AS SELECT id FROM range(70000);
DELETE FROM sparse WHERE id NOT IN (7, 65535, 69999);
COMMIT;
UPSERT INTO big VALUES (0, 'updated'), (-1, 'new');
CREATE TABLE mixed (s STRING, d DOUBLE, x BINARY, v INT, PRIMARY KEY (s, d, x)) PARTITIONED BY (v);
INSERT INTO mixed VALUES ('a' || chr(0), -1.5, X'00', 1), ('a', 0, X'', 1), ('', 'NaN', X'ff', 2);
UPDATE mixed SET v = 3 WHERE s = 'a';
CREATE TABLE ordered (id INT PRIMARY KEY, seq INT, v STRING) PROPERTIES ('sequence_column' = 'seq');
UPSERT INTO ordered VALUES (1, 5, 'first'), (2, 5, 'second');
DELETE FROM ordered WHERE id = 1;
UPSERT INTO ordered VALUES (1, 4, 'too late'), (2, 6, 'newer'), (3, 1, 'third');
OPTIMIZE ordered;
CREATE TABLE unchecked (id INT PRIMARY KEY DISABLE NOVALIDATE RELY, v INT);
INSERT INTO unchecked VALUES (1, 1), (1, 2);
