-- A short tour: create, load, query, travel in time.

CREATE OR REPLACE TABLE orders (
  id         BIGINT NOT NULL,
  customer   INT,
  region     STRING,
  amount     DECIMAL(10,2),
  created_at TIMESTAMP
)
PARTITIONED BY (months(created_at))
CLUSTERED BY (customer) INTO 4 BUCKETS;

-- A million rows over four months. Real data comes by COPY INTO orders FROM 'files/*.parquet'.
INSERT INTO orders
SELECT id,
       id % 5000,
       CASE id % 3 WHEN 0 THEN 'americas' WHEN 1 THEN 'asia' ELSE 'europe' END,
       id % 9973 * 0.01,
       to_timestamp_seconds(1704067200 + id * 10)
FROM range(1000000);

SHOW PARTITIONS orders;

SELECT region, count(*) AS orders, sum(amount) AS revenue
FROM orders GROUP BY region ORDER BY revenue DESC;

-- Filters on the columns themselves prune partitions and buckets: one file of sixteen is read.
EXPLAIN ANALYZE
SELECT sum(amount) FROM orders WHERE created_at >= '2024-04-01' AND customer = 42;

INSERT INTO orders VALUES (1000000, 7, 'europe', 19.99, '2024-05-01 09:00:00');

DESC HISTORY orders;

-- Every commit is a version of the lake. In a new lake, the load was version 2.
SELECT 'before' AS state, count(*) AS orders FROM orders VERSION AS OF 2
UNION ALL
SELECT 'now', count(*) FROM orders;
