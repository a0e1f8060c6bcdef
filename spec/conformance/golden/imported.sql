-- PyIceberg then appended (2, 'theirs') and (3, NULL) through `lakebed serve`, and a DELETE removed the row 3.
CREATE TABLE t (id INT, v STRING);
INSERT INTO t VALUES (1, 'ours');
