CREATE TABLE customers (customer_id INT, first_name VARCHAR(40), last_name VARCHAR(40), email VARCHAR(100), phone VARCHAR(30), city VARCHAR(40), country VARCHAR(2), segment VARCHAR(20), birth_date DATE, signup_date DATE, is_active BOOLEAN);
INSERT INTO customers VALUES
(1, 'Alice', 'Martin', 'alice.martin@example.com', '+1 (415) 555-0101', 'San Francisco', 'US', 'consumer', DATE '1988-04-12', DATE '2023-01-15', TRUE),
(2, 'Bob', 'Stone', 'BOB@Shop.example.org', '212-555-0102', 'New York', 'US', 'business', DATE '1975-12-31', DATE '2023-01-31', TRUE),
(3, 'Chloé', 'Dubois', 'chloe_d@mail.example.net', '+33 1 55 55 01 03', 'Paris', 'FR', 'consumer', DATE '1992-02-29', DATE '2023-03-05', TRUE),
(4, 'Dieter', 'Müller', 'dieter@example.com', NULL, 'Berlin', 'DE', 'enterprise', DATE '1969-07-20', DATE '2023-03-05', FALSE),
(5, 'emma', 'van der berg', ' emma@example.com ', '020 5550105', 'Amsterdam', 'NL', 'consumer', NULL, DATE '2023-06-30', TRUE),
(6, 'Farid', 'Khan', NULL, '', 'London', 'GB', 'business', DATE '1984-09-09', DATE '2023-09-12', TRUE),
(7, 'Grace', 'Lee', 'grace+promo@mail.example.net', '4155550107', 'San Francisco', 'US', NULL, DATE '2000-01-01', DATE '2023-12-31', TRUE),
(8, 'Hiro', 'Tanaka', 'hiro88@shop.example.org', NULL, NULL, 'JP', 'consumer', DATE '1995-11-03', DATE '2024-01-01', NULL),
(9, 'Alice', 'Martin', 'Alice.Martin@example.com', '+1 (415) 555-0101', 'Oakland', 'US', 'consumer', DATE '1988-04-12', DATE '2024-02-29', FALSE),
(10, 'Jon', NULL, 'jon-at-example', '555-0110', 'London', NULL, 'business', DATE '1990-06-15', DATE '2024-04-10', TRUE);
CREATE TABLE products (product_id INT, sku VARCHAR(20), product_name VARCHAR(60), category VARCHAR(30), price DECIMAL(10,2), cost DECIMAL(10,2), weight_kg DOUBLE, stock INT, launched_on DATE, discontinued BOOLEAN);
INSERT INTO products VALUES
(1, 'EL-001-BLK', 'Wireless Mouse', 'Electronics', 24.99, 11.20, 0.12, 150, DATE '2022-03-01', FALSE),
(2, 'EL-002-WHT', 'Mechanical Keyboard', 'Electronics', 89.50, 47.00, 0.95, 40, DATE '2022-08-31', FALSE),
(3, 'EL-013-BLK', 'Monitor 27 inch', 'Electronics', 329.00, 240.75, 5.4, 0, DATE '2023-02-14', FALSE),
(4, 'HM-004-RED', 'Coffee Mug 350ml', 'Home', 12.50, 3.10, 0.35, 300, DATE '2021-11-20', FALSE),
(5, 'HM-005-WHT', 'Desk Lamp', 'Home', 45.00, NULL, 1.25, 25, DATE '2023-05-05', FALSE),
(6, 'BK-006', 'SQL Cookbook, 2nd Edition', 'Books', 45.00, 22.50, 0.8, 12, DATE '2020-12-01', FALSE),
(7, 'BK-007', 'Data Pipelines', 'Books', 45.00, 30.00, NULL, 7, DATE '2023-10-10', TRUE),
(8, 'HM-108-GRY', 'Standing Desk', 'Home', 1249.99, 810.00, 32.5, 3, DATE '2024-01-31', FALSE),
(9, 'GC-009', 'Gift Card', NULL, 50.00, 0.00, 0.0, NULL, NULL, FALSE),
(10, 'HM-010-BLU', 'Free Sticker', 'Home', 0.00, 0.15, 0.005, 1000, DATE '2024-02-29', TRUE);
CREATE TABLE employees (employee_id INT, full_name VARCHAR(60), department VARCHAR(30), job_title VARCHAR(40), manager_id INT, salary DECIMAL(10,2), commission_pct DOUBLE, hire_date DATE, left_date DATE);
INSERT INTO employees VALUES
(1, 'Nora Quinn', 'Executive', 'CEO', NULL, 210000.00, NULL, DATE '2015-01-05', NULL),
(2, 'Omar Haddad', 'Sales', 'Sales Manager', 1, 125000.00, 0.05, DATE '2017-03-31', NULL),
(3, 'Priya Nair', 'Engineering', 'Engineering Manager', 1, 160000.00, NULL, DATE '2016-02-29', NULL),
(4, 'Quentin Ross', 'Sales', 'Account Executive', 2, 72000.00, 0.1, DATE '2019-07-15', NULL),
(5, 'Rosa Maria Diaz', 'Sales', 'Account Executive', 2, 72000.00, 0.125, DATE '2020-11-30', NULL),
(6, 'Sam Young', 'Engineering', 'Senior Engineer', 3, 165000.50, NULL, DATE '2018-09-01', NULL),
(7, 'Tara Singh', 'Engineering', 'Data Engineer', 6, 110000.00, NULL, DATE '2021-06-14', DATE '2024-03-15'),
(8, 'Uwe Brandt', 'Support', 'Support Agent', 2, 48000.00, 0.0, DATE '2022-12-31', NULL),
(9, 'Vera Popov', 'Support', 'Support Agent', 8, 45500.75, NULL, DATE '2023-01-02', DATE '2023-08-31'),
(10, 'Will Chen', NULL, 'Intern', 6, NULL, NULL, DATE '2024-02-01', NULL);
CREATE TABLE orders (order_id INT, customer_id INT, employee_id INT, order_date DATE, created_at TIMESTAMP, shipped_at TIMESTAMP, status VARCHAR(20), channel VARCHAR(20), amount DECIMAL(10,2), coupon_code VARCHAR(20));
INSERT INTO orders VALUES
(101, 1, 4, DATE '2023-11-24', TIMESTAMP '2023-11-24 09:15:00', TIMESTAMP '2023-11-25 14:00:00', 'delivered', 'web', 139.48, 'BF20'),
(102, 2, 5, DATE '2023-12-15', TIMESTAMP '2023-12-15 17:45:30', TIMESTAMP '2023-12-18 08:10:00', 'delivered', 'store', 658.00, NULL),
(103, 3, NULL, DATE '2023-12-31', TIMESTAMP '2023-12-31 23:59:59', TIMESTAMP '2024-01-02 10:00:00', 'delivered', 'app', 45.00, 'WELCOME10'),
(104, 1, 4, DATE '2024-01-01', TIMESTAMP '2024-01-01 00:00:00', TIMESTAMP '2024-01-03 12:30:00', 'delivered', 'web', 45.00, NULL),
(105, 4, 2, DATE '2024-01-15', TIMESTAMP '2024-01-15 11:05:10', NULL, 'cancelled', 'store', 329.00, ''),
(106, 5, NULL, DATE '2024-01-15', TIMESTAMP '2024-01-15 20:20:20', TIMESTAMP '2024-01-16 07:00:00', 'returned', 'app', 89.50, 'WELCOME10'),
(107, 2, 5, DATE '2024-01-31', TIMESTAMP '2024-01-31 13:00:00', TIMESTAMP '2024-02-07 16:45:00', 'delivered', 'web', 1249.99, NULL),
(108, 6, 4, DATE '2024-02-10', TIMESTAMP '2024-02-10 08:30:45', TIMESTAMP '2024-02-10 18:00:00', 'delivered', 'web', 125.00, 'VIP5'),
(109, 1, NULL, DATE '2024-02-14', TIMESTAMP '2024-02-14 19:10:00', TIMESTAMP '2024-02-16 09:00:00', 'delivered', 'app', 37.49, NULL),
(110, 7, 5, DATE '2024-02-29', TIMESTAMP '2024-02-29 12:00:00', TIMESTAMP '2024-03-04 11:11:11', 'shipped', 'web', 418.50, 'SPRING15'),
(111, 3, 4, DATE '2024-03-01', TIMESTAMP '2024-03-01 06:45:00', TIMESTAMP '2024-03-02 06:44:00', 'delivered', 'app', 90.00, NULL),
(112, 8, NULL, DATE '2024-03-10', TIMESTAMP '2024-03-10 07:30:00', NULL, 'pending', 'web', NULL, NULL),
(113, 2, 2, DATE '2024-03-31', TIMESTAMP '2024-03-31 15:25:00', TIMESTAMP '2024-04-02 10:05:00', 'shipped', 'store', 249.90, 'VIP5'),
(114, NULL, NULL, DATE '2024-04-02', TIMESTAMP '2024-04-02 10:00:00', NULL, 'cancelled', NULL, 0.00, NULL),
(115, 1, 4, DATE '2024-04-20', TIMESTAMP '2024-04-20 21:40:05', TIMESTAMP '2024-04-22 13:15:00', 'returned', 'web', -24.99, NULL),
(116, 7, 5, DATE '2024-05-05', TIMESTAMP '2024-05-05 14:14:14', NULL, 'pending', 'app', 125.00, 'SPRING15');
CREATE TABLE order_items (order_id INT, line_no INT, product_id INT, quantity INT, unit_price DECIMAL(10,2), discount DECIMAL(10,2));
INSERT INTO order_items VALUES
(101, 1, 1, 2, 24.99, 0.20), (101, 2, 2, 1, 89.50, 0.20), (102, 1, 3, 2, 329.00, NULL), (103, 1, 6, 1, 45.00, 0.10),
(104, 1, 5, 1, 45.00, 0.00), (105, 1, 3, 1, 329.00, NULL), (106, 1, 2, 1, 89.50, 0.10), (107, 1, 8, 1, 1249.99, NULL),
(107, 2, 10, 5, 0.00, NULL), (108, 1, 4, 10, 12.50, 0.05), (109, 1, 1, 1, 24.99, NULL), (109, 2, 4, 1, 12.50, 0.00),
(110, 1, 3, 1, 329.00, 0.15), (110, 2, 2, 1, 89.50, 0.15), (111, 1, 6, 1, 45.00, NULL), (111, 2, 7, 1, 45.00, NULL),
(113, 1, 1, 10, 24.99, 0.05), (115, 1, 1, -1, 24.99, NULL), (116, 1, 4, 3, 12.50, 0.15), (116, 2, 6, 1, 45.00, 0.15), (116, 3, 5, 1, 42.50, NULL);
CREATE TABLE events (event_id BIGINT, customer_id INT, session_id VARCHAR(20), event_type VARCHAR(20), event_ts TIMESTAMP, epoch_ms BIGINT, duration_sec DOUBLE, payload VARCHAR(500), url VARCHAR(200), tags VARCHAR(100));
INSERT INTO events VALUES
(1, 1, 's1', 'view', TIMESTAMP '2024-03-01 09:00:00', 1709283600000, 12.5, '{"device":{"os":"ios","version":"17.2"},"page":"home","logged_in":true}', 'https://shop.example.com/?utm_source=google&utm_medium=cpc', 'mobile,promo'),
(2, 1, 's1', 'search', TIMESTAMP '2024-03-01 09:02:30', 1709283750000, 4.0, '{"device":{"os":"ios","version":"17.2"},"query":"wireless mouse","results":3}', 'https://shop.example.com/search?q=wireless+mouse&page=1', 'mobile'),
(3, 1, 's1', 'cart', TIMESTAMP '2024-03-01 09:05:00', 1709283900000, 1.25, '{"device":{"os":"ios"},"items":[{"sku":"EL-001-BLK","qty":2,"price":24.99}]}', 'https://shop.example.com/products/1', 'mobile,promo,cart'),
(4, 1, 's2', 'purchase', TIMESTAMP '2024-03-01 10:15:00', 1709288100000, 48.0, '{"device":{"os":"macos"},"total":62.48,"currency":"USD","items":[{"sku":"EL-001-BLK","qty":2,"price":24.99},{"sku":"HM-004-RED","qty":1,"price":12.5}]}', 'https://shop.example.com/checkout/done#receipt', 'desktop,promo'),
(5, 2, 's3', 'view', TIMESTAMP '2024-03-02 23:50:00', 1709423400000, 30.0, '{"device":{"os":"windows","version":"11"},"page":"product","logged_in":false,"experiments":["nav_v2","free_ship"]}', 'https://www.example.com/products/3?utm_source=newsletter&utm_campaign=spring', 'desktop,email'),
(6, 2, 's3', 'cart', TIMESTAMP '2024-03-03 00:05:00', 1709424300000, NULL, '{"device":{"os":"windows"},"items":[{"sku":"EL-013-BLK","qty":1,"price":329}]}', 'https://www.example.com/cart', 'desktop,cart'),
(7, 3, 's4', 'view', TIMESTAMP '2024-03-04 12:00:00', 1709553600000, 7.75, '{"device":{"os":"android","version":"14"},"page":"blog","experiments":["nav_v2"]}', 'http://blog.example.org/2024/03/sql-tips?utm_source=twitter', 'mobile, social'),
(8, NULL, 's5', 'view', TIMESTAMP '2024-03-04 12:00:00', 1709553600000, 0.0, '{}', 'https://shop.example.com/', ''),
(9, 3, 's4', 'search', TIMESTAMP '2024-03-04 12:10:45', 1709554245000, 4.0, '{"device":{"os":"android"},"query":"SQL book","results":0}', 'https://shop.example.com/search?q=SQL%20book', NULL),
(10, 3, 's6', 'purchase', TIMESTAMP '2024-03-05 18:30:00', 1709663400000, 95.5, '{"device":{"os":"android"},"total":90,"currency":"EUR","coupon":null,"items":[{"sku":"BK-006","qty":1,"price":45},{"sku":"BK-007","qty":1,"price":45}]}', 'https://shop.example.com/checkout/done', 'mobile,books,mobile'),
(11, 5, 's7', 'error', TIMESTAMP '2024-03-10 07:30:00', 1710055800000, NULL, '{"error":{"code":502,"message":"Bad gateway"},"retry":true}', 'https://api.example.com:8443/v1/orders/112', 'api,error'),
(12, 7, 's8', 'view', TIMESTAMP '2024-03-11 08:00:00', 1710144000000, 22.0, NULL, NULL, 'promo'),
(13, 7, 's8', 'cart', TIMESTAMP '2024-03-11 08:20:00', 1710145200000, 2.5, '{"device":{"os":"ios"},"items":[]}', 'https://shop.example.com/cart?utm_source=google', 'mobile,cart'),
(14, 2, 's9', 'purchase', TIMESTAMP '2024-03-31 15:25:00', 1711898700000, 61.0, '{"device":{"os":"windows"},"total":249.9,"currency":"USD","coupon":"VIP5","items":[{"sku":"EL-001-BLK","qty":10,"price":24.99}]}', 'https://www.example.com/checkout/done?utm_source=newsletter', 'desktop,email,vip');
