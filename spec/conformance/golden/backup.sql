-- The feature `backup`. The golden lake is the target of these two backups.
SET auto_compaction = false;
CREATE TABLE keyed (k INT PRIMARY KEY, v STRING) PROPERTIES (max_inline_size = 0);
INSERT INTO keyed VALUES (1, 'one'), (2, 'two');
CREATE TABLE small AS SELECT 1 AS n;
BACKUP TO 'backup';
UPDATE keyed SET v = 'new' WHERE k = 1;
INSERT INTO small VALUES (2);
BACKUP TO 'backup';
