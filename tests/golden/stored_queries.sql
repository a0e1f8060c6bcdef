CREATE TABLE sales (
    id INT PRIMARY KEY, shop STRING, units INT DEFAULT 2 * 3, price DECIMAL(9,2) DEFAULT 10 / 4.0,
    day DATE DEFAULT add_months(DATE '2024-01-31', 1), tags ARRAY<STRING>, place STRUCT<City: STRING, zip: INT>,
    noted TIMESTAMPTZ DEFAULT date_trunc('day', to_timestamp(1700000000))
);
CREATE TABLE shops (shop STRING, region STRING);
INSERT INTO shops VALUES ('a', 'north'), ('b', 'south'), ('c', 'south');
INSERT INTO sales (id, shop, units, price, day, tags, place) VALUES
    (1, 'a', 1, 1.10, '2024-01-05', ['x', 'y'], {'City': 'Oslo', 'zip': 1}),
    (2, 'a', 4, 2.25, '2024-02-06', ['x'], NULL),
    (3, 'b', 3, 7.00, '2024-02-07', NULL, {'City': 'Rome', 'zip': 2});

CREATE VIEW unnamed AS SELECT ID, units + 1, (units), upper(shop), place.city, tags[1], CAST(price AS INT) FROM sales;
CREATE VIEW typed AS
    SELECT id, price / units AS each, 1.0 / 3000 AS small, row_number() OVER (ORDER BY id) AS place,
        ntile(2) OVER (ORDER BY id) AS half, date_trunc('month', day) AS month, add_months(day, 1) AS due,
        to_timestamp(id) AS epoch, list_sum([units, id]) AS total, trunc(units, 0) AS whole
    FROM sales;
CREATE VIEW medians AS SELECT median(price), median(units), avg(price), avg(units), sum(units), count(*) FROM sales;
CREATE VIEW joined AS SELECT * FROM sales JOIN shops USING (shop);
CREATE VIEW tagged AS SELECT id, unnest(tags) FROM sales;
CREATE VIEW elements AS SELECT * FROM unnest([1, 2]);
CREATE VIEW listed AS SELECT * FROM (VALUES (1, 'one'), (2.5, 'more'));
CREATE VIEW stacked (shop, best) AS SELECT shop, (SELECT max(place) FROM typed WHERE typed.id <= units) FROM sales;

CREATE DYNAMIC TABLE totals AS
    SELECT region, count(*), sum(units * price) AS revenue, avg(price) AS mean, count(DISTINCT day) AS days, max(units) AS most
    FROM sales JOIN shops USING (shop) GROUP BY region;
CREATE DYNAMIC TABLE latest AS
    SELECT shop, id, rank() OVER (PARTITION BY shop ORDER BY day DESC) AS place FROM sales
    QUALIFY rank() OVER (PARTITION BY shop ORDER BY day DESC) = 1;
CREATE DYNAMIC TABLE idle AS SELECT shop FROM shops WHERE NOT EXISTS (SELECT 1 FROM sales WHERE sales.shop = shops.shop);
CREATE DYNAMIC TABLE shares AS SELECT region, revenue / most AS share FROM totals;
CREATE MATERIALIZED VIEW monthly AS SELECT date_trunc('month', day) AS month, sum(units) AS units FROM sales GROUP BY 1;
CREATE MATERIALIZED VIEW by_shop AS SELECT shop, sum(units) AS units FROM sales GROUP BY shop;

CREATE VOLUME inbox;
CREATE PIPE landing AS COPY INTO sales FROM VOLUME inbox;
