-- The records of versions 2 to 4 were then joined into one, as a group commit writes it.
CREATE TABLE t (id INT PRIMARY KEY, v STRING);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
UPSERT INTO t VALUES (2, 'c'), (3, 'd');
DELETE FROM t WHERE id = 1;
INSERT INTO t VALUES (4, 'e');
