// A small shop, which is computed in the lake, so that nothing is downloaded.

export const SAMPLE_DATA = `BEGIN;
CREATE SCHEMA sample COMMENT 'A made-up shop to try things on';
CREATE TABLE sample.customers PRIMARY KEY (id) COMMENT 'Who buys' AS
  SELECT id, 'Customer ' || id AS name,
    ['Germany', 'Japan', 'Brazil', 'India', 'Canada', 'Kenya', 'Norway'][1 + CAST(floor(7 * pow(id * 61 % 97 / 97e0, 1.7)) AS INT)] AS country,
    DATE '2023-01-01' + CAST(id * 37 % 700 AS INT) AS joined
  FROM range(1, 2001);
CREATE TABLE sample.products PRIMARY KEY (id) COMMENT 'What is for sale' AS
  SELECT * FROM (VALUES (1, 'Kayak', 'Boats', 649.00), (2, 'Paddle', 'Boats', 89.50), (3, 'Life jacket', 'Safety', 74.90),
    (4, 'Dry bag', 'Bags', 24.99), (5, 'Fishing rod', 'Fishing', 119.00), (6, 'Tackle box', 'Fishing', 32.50),
    (7, 'Tent', 'Camping', 289.00), (8, 'Lantern', 'Camping', 39.95)) AS products (id, name, category, price);
CREATE TABLE sample.orders PRIMARY KEY (id) PARTITIONED BY (years(day)) COMMENT 'One row for each order' AS
  SELECT o.id, o.day, o.customer_id, o.product_id, o.quantity, CAST(o.quantity * p.price AS DECIMAL(10, 2)) AS amount, o.status
  FROM (SELECT id, DATE '2025-01-01' + CAST(floor(729 * pow(id / 100000e0, 0.75)) AS INT) AS day,
      1 + id * 7919 % 2000 AS customer_id, 1 + id * id % 1009 % 8 AS product_id, 1 + id * 31 % 101 % 4 AS quantity,
      CASE WHEN id % 23 = 0 THEN 'returned' WHEN id > 99000 THEN 'open' ELSE 'shipped' END AS status
    FROM range(1, 100001)) o
  JOIN sample.products p ON p.id = o.product_id;
CREATE VIEW sample.monthly_revenue COMMENT 'Revenue by month and category' AS
  SELECT CAST(date_trunc('month', o.day) AS DATE) AS month, p.category, sum(o.amount) AS revenue
  FROM sample.orders o JOIN sample.products p ON p.id = o.product_id
  WHERE o.status <> 'returned' GROUP BY ALL;
COMMIT`;

export const FIRST_QUERY = `-- Where does the revenue come from? Ctrl+Enter runs this. Then try Chart, Columns and Explain.
SELECT c.country, count(*) AS orders, sum(o.amount) AS revenue
FROM sample.orders o
JOIN sample.customers c ON c.id = o.customer_id
WHERE o.status <> 'returned'
GROUP BY c.country
ORDER BY revenue DESC;
`;
