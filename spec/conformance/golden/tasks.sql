-- The feature `tasks`, with the state of a run and of a check.
CREATE TABLE t AS SELECT 1 AS a;
CREATE QUALITY RULE has_a ON TABLE t NOT NULL (a);
CREATE TASK add SCHEDULE = 'USING CRON 0 6 * * * UTC' AS INSERT INTO t VALUES (2);
CREATE TASK inspect AFTER add AS CHECK TABLE t;
CREATE CONNECTION team TYPE webhook url = 'https://hooks.example.com/dummy';
CREATE ALERT not_added ON TASK inspect NOTIFY CONNECTION team;
EXECUTE TASK add;
