import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** What an application does through either JDBC driver. Its one argument is the URL. */
public class Jdbc {
    static final long LARGE = 9007199254740993L;
    static final BigDecimal EXACT = new BigDecimal("1234567890123456789012345678.0123456789");
    static final Timestamp MOMENT = Timestamp.valueOf("2024-02-29 23:59:59.123");

    static List<String> column(ResultSet rows, String name) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) {
            values.add(rows.getString(name));
        }
        rows.close();
        return values;
    }

    static void expect(Object expected, Object found) {
        assert expected.equals(found) : "expected " + expected + ", found " + found;
    }

    static void write(Connection connection) throws SQLException {
        connection.createStatement().execute("CREATE TABLE measured (id BIGINT PRIMARY KEY, exact DECIMAL(38, 10), "
                + "ratio DOUBLE PRECISION, note TEXT, day DATE, moment TIMESTAMP, raw BYTEA, flag BOOLEAN)");
        PreparedStatement insert = connection.prepareStatement("INSERT INTO measured VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
        for (int row = 0; row < 12; row++) {
            insert.setLong(1, LARGE + row);
            insert.setBigDecimal(2, EXACT);
            insert.setDouble(3, 0.1);
            insert.setString(4, "it's \u00e9 " + row);
            insert.setDate(5, Date.valueOf("1969-12-31"));
            insert.setTimestamp(6, MOMENT);
            insert.setBytes(7, new byte[] {0, -1});
            insert.setBoolean(8, true);
            if (row < 6) {
                expect(1, insert.executeUpdate());
            } else {
                insert.addBatch();
            }
        }
        insert.executeBatch();
        insert.close();
    }

    /** PostgreSQL's driver turns to binary values after five runs. */
    static void read(Connection connection) throws SQLException {
        PreparedStatement query = connection.prepareStatement("SELECT * FROM measured WHERE id = ?");
        for (int row = 0; row < 12; row++) {
            query.setLong(1, LARGE + row);
            try (ResultSet rows = query.executeQuery()) {
                assert rows.next();
                expect(LARGE + row, rows.getLong("id"));
                expect(EXACT, rows.getBigDecimal("exact"));
                expect(0.1, rows.getDouble("ratio"));
                expect("it's \u00e9 " + row, rows.getString("note"));
                expect("1969-12-31", rows.getDate("day").toString());
                expect(MOMENT, rows.getTimestamp("moment"));
                expect("[0, -1]", Arrays.toString(rows.getBytes("raw")));
                assert rows.getBoolean("flag") && !rows.next();
            }
        }
        query.close();
    }

    static void describe(DatabaseMetaData about) throws SQLException {
        expect(List.of("default"), column(about.getCatalogs(), "TABLE_CAT"));
        assert column(about.getSchemas(), "TABLE_SCHEM").contains("default");
        expect(List.of("measured"), column(about.getTables(null, "default", "mea%", new String[] {"TABLE"}), "TABLE_NAME"));
        expect(List.of("id", "state", "amount"), column(about.getColumns(null, "default", "orders", "%"), "COLUMN_NAME"));
        expect(List.of("-5", "12"), column(about.getColumns(null, "default", "orders", "%"), "DATA_TYPE").subList(0, 2));
        expect(List.of("id"), column(about.getPrimaryKeys(null, "default", "orders"), "COLUMN_NAME"));
        expect(List.of(), column(about.getImportedKeys(null, "default", "orders"), "PKTABLE_NAME"));
        assert column(about.getTableTypes(), "TABLE_TYPE").contains("VIEW");
        if (about.getURL().startsWith("jdbc:postgresql")) {
            expect(List.of("orders_pkey"), column(about.getIndexInfo(null, "default", "orders", false, true), "INDEX_NAME"));
            assert column(about.getTypeInfo(), "TYPE_NAME").contains("int8");
            expect(List.of(), column(about.getFunctions(null, "default", "%"), "FUNCTION_NAME"));
            assert about.getSQLKeywords() != null && about.getMaxColumnNameLength() > 0;
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            assert connection.isValid(5);
            write(connection);
            read(connection);
            describe(connection.getMetaData());
            Statement statement = connection.createStatement();
            boolean isPostgres = arguments[0].startsWith("jdbc:postgresql");
            if (isPostgres) {
                connection.setAutoCommit(false);
            } else {
                statement.execute("BEGIN");
            }
            expect(12, statement.executeUpdate("DELETE FROM measured"));
            statement.setFetchSize(2);
            expect(List.of("0", "1", "2"), column(statement.executeQuery("SELECT id FROM range(3) ORDER BY id"), "id"));
            try {
                statement.executeQuery("SELECT * FROM missing");
                assert false : "a missing table was read";
            } catch (SQLException error) {
                assert isPostgres ? error.getSQLState().equals("42P01") : error.getMessage().contains("missing") : error;
            }
            if (isPostgres) {
                connection.rollback();
            } else {
                statement.execute("ROLLBACK");
            }
        }
    }
}
