-- join_between
SELECT owner, count(*) FROM requests JOIN blocks ON address BETWEEN low AND high GROUP BY 1 ORDER BY 1;

-- left_join_between
SELECT count(*), count(owner), sum(price) FROM requests LEFT JOIN blocks ON address >= low AND address < high;

-- join_overlaps
SELECT count(*), sum(a.id - b.id) FROM bookings a JOIN bookings b ON a.starts < b.ends AND b.starts < a.ends;

-- join_overlaps_by_key
SELECT a.room, count(*) FROM bookings a JOIN bookings b
ON a.room = b.room AND a.starts < b.ends AND b.starts < a.ends AND a.id < b.id GROUP BY 1 ORDER BY 1;

-- join_band
SELECT count(*), sum(rate) FROM requests r JOIN quotes q
ON q.time BETWEEN r.time - INTERVAL 30 SECOND AND r.time + INTERVAL 30 SECOND;

-- join_inequalities
SELECT count(*) FROM blocks a JOIN blocks b ON a.low < b.low AND a.price > b.price + 95000;

-- join_or
SELECT count(*), sum(u.id) FROM (SELECT * FROM requests WHERE id < 5000) r JOIN users u
ON r.user_id = u.id OR r.email = u.email;

-- left_join_or
SELECT count(*), count(u.id) FROM (SELECT * FROM requests WHERE id < 2000) r LEFT JOIN users u
ON r.user_id = u.referrer OR r.email = u.email;

-- exists_between
SELECT count(*) FROM requests WHERE EXISTS (SELECT 1 FROM blocks WHERE address BETWEEN low AND high AND price > 50000);

-- asof_join
SELECT count(*), sum(rate) FROM events e ASOF JOIN quotes q ON e.country = q.country AND e.time >= q.time;

-- asof_join_without_key
SELECT count(*), sum(rate) FROM requests r ASOF LEFT JOIN quotes q ON r.time > q.time;

-- join_text_keys
SELECT segment, count(*) FROM requests JOIN users USING (email) GROUP BY 1 ORDER BY 1;

-- join_then_group
SELECT segment, count(*), sum(amount) FROM events e JOIN users u ON e.user_id = u.id GROUP BY 1 ORDER BY 1;

-- join_many_to_many
SELECT segment, count(*), sum(amount) FROM events e JOIN users u ON e.city = u.city WHERE kind = 'buy'
GROUP BY 1 ORDER BY 1;

-- far_offset
SELECT count(*) FROM (SELECT * FROM events LIMIT 20 OFFSET 1500000) WHERE city >= '';

-- some_distinct
SELECT count(*) FROM (SELECT DISTINCT user_id FROM events LIMIT 100);

-- full_join
SELECT count(*), count(r.id), count(u.id) FROM requests r FULL JOIN users u ON r.user_id = u.id;

-- self_join
SELECT count(*), sum(b.amount) FROM events a JOIN events b ON a.user_id = b.user_id AND b.time > a.time
WHERE a.kind = 'cart' AND b.kind = 'buy';

-- not_in
SELECT count(*) FROM users WHERE id NOT IN (SELECT user_id FROM events WHERE kind = 'refund');

-- correlated_by_less
SELECT sum((SELECT count(*) FROM blocks b WHERE b.price < a.price)) FROM blocks a;

-- correlated_running_total
SELECT max((SELECT sum(price) FROM blocks b WHERE b.owner = a.owner AND b.low <= a.low)) FROM blocks a;

-- correlated_latest
SELECT sum((SELECT amount FROM events e WHERE e.user_id = u.id ORDER BY time DESC LIMIT 1)) FROM users u;

-- correlated_latest_before
SELECT sum((SELECT rate FROM quotes q WHERE q.time <= b.starts ORDER BY q.time DESC LIMIT 1)) FROM bookings b
WHERE id < 300;

-- correlated_average
SELECT count(*) FROM events e WHERE amount > (SELECT avg(amount) FROM events o WHERE o.city = e.city);

-- lateral_top
SELECT count(*), sum(amount) FROM users u,
LATERAL (SELECT amount FROM events e WHERE e.user_id = u.id ORDER BY amount DESC LIMIT 3) best;

-- top_two_of_groups
SELECT count(*), sum(id) FROM (SELECT id, row_number() OVER (PARTITION BY city ORDER BY amount DESC, id) AS place
FROM events) ranked WHERE place <= 2;

-- latest_of_groups
SELECT count(*), sum(amount), max(url) FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY time DESC)
AS place FROM events) ranked WHERE place = 1;

-- top_ranks
SELECT count(*), sum(id) FROM (SELECT id FROM events QUALIFY rank() OVER (PARTITION BY country ORDER BY score) <= 10) best;

-- distinct_on
SELECT sum(id) FROM (SELECT DISTINCT ON (user_id) id FROM events ORDER BY user_id, score DESC, id) best;

-- max_by
SELECT count(*), sum(last) FROM (SELECT max_by(amount, time) AS last FROM events GROUP BY user_id) users;

-- ordered_string_agg
SELECT max(path), sum(length(path)) FROM (SELECT string_agg(kind, '>' ORDER BY time) AS path FROM events
GROUP BY user_id) paths;

-- ordered_array_agg
SELECT sum(ids[1]), sum(len(ids)) FROM (SELECT array_agg(id ORDER BY score, id) AS ids FROM events GROUP BY city) lists;

-- distinct_string_agg
SELECT max(kinds) FROM (SELECT string_agg(DISTINCT kind, ',' ORDER BY kind) AS kinds FROM events GROUP BY user_id) kinds;

-- array_agg
SELECT sum(len(amounts)) FROM (SELECT array_agg(amount) AS amounts FROM events GROUP BY user_id) lists;

-- medians
SELECT sum(middle), sum(high) FROM (SELECT median(score) AS middle, quantile_cont(score, 0.9) AS high FROM events
GROUP BY user_id) users;

-- median_of_integers
SELECT country, median(user_id) FROM events GROUP BY 1 ORDER BY 1;

-- statistics
SELECT sum(spread), sum(trend) FROM (SELECT stddev(score) AS spread, corr(score, id) AS trend FROM events
GROUP BY city HAVING count(*) > 1) cities;

-- several_distincts
SELECT kind, count(DISTINCT user_id), count(DISTINCT city), count(DISTINCT url) FROM events GROUP BY 1 ORDER BY 1;

-- filtered_aggregates
SELECT country, count(*) FILTER (WHERE kind = 'buy'), sum(CASE WHEN kind = 'cart' THEN amount ELSE 0 END),
avg(quantity) FILTER (WHERE score > 500), CAST(bool_or(quantity > 48) AS INT) FROM events GROUP BY 1 ORDER BY 1;

-- cube
SELECT count(*), sum(n * n), sum(total) FROM (SELECT count(*) AS n, sum(amount) AS total FROM events
GROUP BY CUBE (kind, country, quantity)) cells;

-- rollup
SELECT count(*), sum(mean) FROM (SELECT avg(score) AS mean FROM events GROUP BY ROLLUP (country, city, kind)) cells;

-- mostly_distinct_groups
SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM events GROUP BY user_id, url) pairs;

-- distinct_rows
SELECT count(*) FROM (SELECT DISTINCT user_id, kind, city FROM events) rows_of_users;

-- intersect_and_except
SELECT count(*) FROM (SELECT user_id, city FROM events WHERE kind = 'view'
EXCEPT SELECT user_id, city FROM events WHERE kind = 'buy' INTERSECT SELECT id, city FROM users) pairs;

-- by_time
SELECT count(*), max(total) FROM (SELECT sum(amount) AS total FROM events GROUP BY date_trunc('hour', time), kind) hours;

-- moving_average
SELECT sum(mean) FROM (SELECT avg(score) OVER (ORDER BY time ROWS BETWEEN 99 PRECEDING AND CURRENT ROW) AS mean
FROM events) means;

-- running_total
SELECT max(total) FROM (SELECT sum(amount) OVER (PARTITION BY user_id ORDER BY time) AS total FROM events) totals;

-- frame_of_time
SELECT sum(top) FROM (SELECT max(rate) OVER (PARTITION BY country ORDER BY time
RANGE BETWEEN INTERVAL 1 DAY PRECEDING AND CURRENT ROW) AS top FROM quotes) tops;

-- share_of_group
SELECT sum(share) FROM (SELECT score / sum(score) OVER (PARTITION BY city) AS share FROM events) shares;

-- sessions
SELECT count(*) FROM (SELECT time - lag(time) OVER (PARTITION BY user_id ORDER BY time) AS gap FROM events) gaps
WHERE gap > INTERVAL 1 DAY;

-- running_median
SELECT sum(middle) FROM (SELECT median(rate) OVER (ORDER BY time) AS middle FROM quotes
WHERE time < TIMESTAMP '2026-01-04') middles;

-- moving_deviation
SELECT sum(spread) FROM (SELECT stddev(rate) OVER (ORDER BY time ROWS 5000 PRECEDING) AS spread FROM quotes) spreads;

-- moving_distinct
SELECT sum(rates) FROM (SELECT count(DISTINCT rate) OVER (ORDER BY time ROWS 2000 PRECEDING) AS rates FROM quotes) counts;

-- fill_forward
SELECT sum(filled) FROM (SELECT last_value(quantity IGNORE NULLS) OVER (PARTITION BY user_id ORDER BY time) AS filled
FROM events) filled;

-- tiles
SELECT tile, min(score) FROM (SELECT score, ntile(10) OVER (ORDER BY score) AS tile FROM events) tiles
GROUP BY 1 ORDER BY 1;

-- json_fields
SELECT body ->> 'status', count(*), max(body ->> '$.user.name') FROM requests GROUP BY 1 ORDER BY 1;

-- json_filter
SELECT count(*), sum(CAST(body ->> 'latency' AS DOUBLE)) FROM requests
WHERE CAST(body ->> '$.user.age' AS INT) > 40 AND (body ->> '$.tags[0]') <> 'red';

-- struct_filter
SELECT count(*), sum(amount) FROM events WHERE device.version = 7 AND device.screen.width > 2000;

-- struct_groups
SELECT device.os, count(*) FROM events GROUP BY 1 ORDER BY 1;

-- unnest
SELECT tag, count(*), sum(amount) FROM (SELECT unnest(tags) AS tag, amount FROM events) tagged GROUP BY 1 ORDER BY 1;

-- array_functions
SELECT count(*), sum(len(tags)) FROM events WHERE list_contains(tags, 'oak');

-- array_lambda
SELECT sum(len(list_filter(tags, lambda tag: length(tag) > 4))) FROM events;

-- regular_expression
SELECT regexp_extract(url, 'example/([^/]+)/', 1), count(*) FROM events GROUP BY 1 ORDER BY 1;

-- text_functions
SELECT max(upper(replace(url, 'shop', 'store'))), sum(length(city || '/' || kind)), max(substr(url, 22, 5)) FROM events;

-- text_search
SELECT count(*) FROM events WHERE url ILIKE '%OAK%item=1%' OR url LIKE '%lamp_boots%';

-- format_times
SELECT strftime(time, '%Y-%m-%d'), count(*) FROM events GROUP BY 1 ORDER BY 1;

-- casts
SELECT sum(CAST(CAST(id AS TEXT) AS BIGINT)), max(CAST(amount AS TEXT)), sum(round(score * 1.37)) FROM events;

-- quotients
SELECT round(sum(amount / (quantity + 1))) FROM events;

-- long_case
SELECT CASE WHEN score < 100 THEN 'a' WHEN score < 200 THEN 'b' WHEN score < 400 THEN 'c' WHEN score < 600 THEN 'd'
WHEN quantity IS NULL THEN 'e' ELSE 'f' END, count(*), sum(coalesce(quantity, 1)) FROM events GROUP BY 1 ORDER BY 1;

-- deep_page
SELECT id, url FROM events ORDER BY score, id LIMIT 10 OFFSET 500000;

-- sort_by_text
SELECT id FROM events ORDER BY url, id LIMIT 5 OFFSET 1900000;

-- recursion
WITH RECURSIVE tree AS (SELECT id, 0 AS depth FROM users WHERE referrer IS NULL
UNION ALL SELECT u.id, depth + 1 FROM users u JOIN tree ON u.referrer = tree.id)
SELECT depth, count(*) FROM tree GROUP BY 1 ORDER BY 1;

-- shared_cte
WITH daily AS (SELECT user_id, CAST(time AS DATE) AS day, sum(score) AS total FROM events GROUP BY 1, 2)
SELECT count(*) FROM daily a JOIN daily b ON a.user_id = b.user_id AND a.day + 1 = b.day WHERE b.total > a.total + 0.0001;

-- union_joined
SELECT count(*) FROM (SELECT user_id, time FROM events UNION ALL SELECT user_id, time FROM requests) activity
JOIN users ON user_id = users.id WHERE joined = DATE '2021-01-01';
