-- The feature `syncs`. The SQLite file app.db had the table items (id INTEGER PRIMARY KEY, name TEXT), with the rows (1, 'one') and (2, 'two').
CREATE CATALOG app PROPERTIES (type = 'jdbc', jdbc_url = 'jdbc:sqlite:/tmp/app.db');
CREATE SYNC copy FROM CATALOG app INTO SCHEMA mirror MODE = INCREMENTAL (id);
REFRESH SYNC copy;
