-- A Roaring bitmap and an application's progress. The VACUUM then stopped after its commit, before its checkpoint.
BEGIN;
CREATE TABLE t PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0) AS SELECT id FROM range(20000);
DELETE FROM t WHERE id % 2 = 0;
COMMIT;
DELETE FROM t WHERE id % 2 = 1 AND id NOT IN (1, 19999);
