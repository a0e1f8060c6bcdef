-- The writer feature `constraints`: a CHECK, a formula, an identity with its counter, and SET NOT NULL over an old NULL.
CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5), x INT CHECK (x > 0), y INT AS (x * 2));
INSERT INTO t (x) VALUES (1), (NULL);
DELETE FROM t WHERE x IS NULL;
ALTER TABLE t ALTER COLUMN x SET NOT NULL, ALTER COLUMN y FIRST;
UPDATE t SET x = 3;
