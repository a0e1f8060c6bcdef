//! Files that a plain reading gets wrong give the right rows, or a message that names the cause.

use std::sync::Arc;

use parquet::data_type::Int64Type;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::Desk;

#[test]
fn words_for_a_missing_value_are_null_among_numbers_and_dates_only() {
    for word in ["NA", "N/A", "n/a", "#N/A", "NULL", "None"] {
        let mut desk = Desk::new();
        desk.write("a.csv", format!("n,day,code\n5,2024-01-02,DE\n{word},{word},{word}\n12,2024-01-10,FR\n"));
        let query = "SELECT max(n), count(n), max(year(day)), count(day), count(code) FROM";
        assert_eq!(desk.rows(&format!("{query} read_csv('$DIR/a.csv')")), ["12 2 2024 2 3"], "{word}");
        desk.rows("CREATE TABLE t (n INT, day DATE, code STRING);\nCOPY INTO t FROM '$DIR/a.csv'");
        assert_eq!(desk.rows(&format!("{query} t")), ["12 2 2024 2 3"], "{word}");
    }
}

#[test]
fn years_in_the_first_line_are_names_unless_the_rows_have_them_too() {
    let mut desk = Desk::new();
    for (text, first_values) in [
        ("country,2019,2020\nChad,5,6\nPeru,7,8\n", ["Chad", "Peru"]),
        ("2018,2019,2020\n1.5,2,3\n2.5,3,4\n", ["1.5", "2.5"]),
        ("shop,2024-01-01,2024-02-01\nnorth,5,6\nsouth,7,8\n", ["north", "south"]),
        ("Ann,1990,2020\nBob,1985,2019\n", ["Ann", "Bob"]),
        ("Ann,1990,1994\nBob,1980,2001\n", ["Ann", "Bob"]),
        ("Ann,10,-\nBob,20,4\n", ["Ann", "Bob"]),
    ] {
        desk.write("a.csv", text);
        assert_eq!(desk.rows("SELECT a FROM read_csv('$DIR/a.csv') f(a, b, c)"), first_values, "{text}");
    }
    for text in [
        "Chad,2019\nPeru,7\nMali,8\n",
        "1,Ann,unknown\n2,Bob,4\n3,Cid,6\n",
        "item,2023,2024\nA,1900,2050\nB,2100,1850\n",
    ] {
        desk.write("a.csv", text);
        desk.assert_refused("SELECT * FROM read_csv('$DIR/a.csv')", &["header"]);
    }
}

#[test]
fn a_header_of_two_rows_is_named() {
    let mut desk = Desk::new();
    for header in [
        "Place,,Weather,\nid,town,rain,wind",
        "id,town,rain,wind\n,,mm,km/h",
        ",,Rain,Rain\nid,town,2020,2021",
    ] {
        desk.write("a.csv", format!("{header}\n1,Bergen,9.5,30\n2,Cusco,0.5,12\n3,Pune,4.5,7\n"));
        desk.assert_refused("SELECT * FROM read_csv('$DIR/a.csv')", &["a.csv", "skip"]);
    }
}

#[test]
fn rows_between_two_stray_quotes_are_not_merged() {
    let mut desk = Desk::new();
    for rows_between in [1, 30, 5000] {
        let between: String = (0..rows_between).map(|id| format!("{id},bolt,5\n")).collect();
        desk.write(
            "a.csv",
            format!("id,item,price\n1,nut,2\n2,\"big nut,3\n{between}3,pipe 12\",4\n4,nut,2\n"),
        );
        desk.assert_refused("SELECT count(*) FROM read_csv('$DIR/a.csv')", &["a.csv", "line 3", "quote"]);
        let count = desk.rows("SELECT count(*) FROM read_csv('$DIR/a.csv', quote => '')");
        assert_eq!(count, [(rows_between + 4).to_string()]);
    }
    desk.write(
        "a.csv",
        "id,note,price\n1,\"Dear Ann,\nfirst, second, and third.\nYours, Bob\",2\n2,short,3\n",
    );
    assert_eq!(desk.rows("SELECT sum(price) FROM read_csv('$DIR/a.csv')"), ["5"]);
}

#[test]
fn many_rows_between_stray_quotes_are_noticed_whatever_they_hold() {
    let mut desk = Desk::new();
    for (header, rows) in
        [("sku,note", "AB-2,\n"), ("id,name,note", "1,a,b\n2,c,d\n3,e,f\n4,g\n"), ("mail", "a@b.no\n")]
    {
        let leading = "x,".repeat(header.matches(',').count());
        desk.write("a.csv", format!("{header}\n{leading}\"big\n{}{leading}12\"\n", rows.repeat(500)));
        desk.assert_refused("SELECT count(*) FROM read_csv('$DIR/a.csv')", &["line 2", "quote"]);
    }
}

#[test]
fn an_address_or_a_program_in_a_field_is_one_value() {
    let mut desk = Desk::new();
    let program = format!("SELECT\n{}FROM t", "  price,\n".repeat(80));
    for text in ["Acme Ltd\n12, Rue Victor Hugo", "Sizes in stock:\n38, 40", &program] {
        desk.write("a.csv", format!("id,text\n1,ok\n2,\"{text}\"\n3,fine\n"));
        assert_eq!(
            desk.rows("SELECT length(text) FROM read_csv('$DIR/a.csv') WHERE id = 2"),
            [text.len().to_string()]
        );
    }
}

#[test]
fn the_folder_of_another_formats_table_is_not_read_as_plain_files() {
    for (log, data, format) in [
        ("_delta_log/00000000000000000000.json", "day=1", "Delta"),
        (".hoodie/hoodie.properties", "day=1", "Hudi"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
    ] {
        let mut desk = Desk::new();
        desk.write(&format!("t/{log}"), "{}");
        desk.rows(&format!(
            "COPY INTO '$DIR/t/{data}/a.parquet' FROM (SELECT 1 AS x);\nCREATE TABLE t (x INT)"
        ));
        for path in ["t", "t/**/*.parquet", &format!("t/{data}"), &format!("t/{data}/*.parquet"), ""] {
            desk.assert_refused(&format!("SELECT * FROM read_parquet('$DIR/{path}')"), &[format]);
        }
        desk.assert_refused("COPY INTO t FROM '$DIR/t' USING PARQUET", &[format]);
        assert_eq!(desk.rows(&format!("SELECT x FROM read_parquet('$DIR/t/{data}/a.parquet')")), ["1"]);
    }
}

#[test]
fn a_load_refuses_a_value_that_its_column_would_change() {
    for (value, column, shown) in [
        ("7.75e0", "BIGINT", "7.75"),
        ("CAST(7.75 AS DECIMAL(5, 2))", "INT", "7.75"),
        ("[7.75e0]", "ARRAY<INT>", "7.75"),
        ("named_struct('n', 7.75e0)", "STRUCT<n: INT>", "7.75"),
        ("7.75e0", "DECIMAL(10, 0)", "7.75"),
        ("CAST(1.239 AS DECIMAL(5, 3))", "DECIMAL(10, 2)", "1.239"),
        ("'1.239'", "DECIMAL(10, 2)", "1.239"),
        ("TIMESTAMP '2024-01-01 10:30:00'", "DATE", "10:30"),
        ("'2024-01-01 10:30:00'", "DATE", "10:30"),
        ("'2024-01-01 10:30:00.123456789'", "TIMESTAMP", "123456789"),
    ] {
        for kind in ["parquet", "json"] {
            let mut desk = Desk::new();
            desk.rows(&format!(
                "COPY INTO '$DIR/a.{kind}' FROM (SELECT {value} AS v);\nCREATE TABLE t (v {column})"
            ));
            desk.assert_refused(&format!("COPY INTO t FROM '$DIR/a.{kind}'"), &["column v", shown]);
            assert_eq!(desk.rows("SELECT count(*) FROM t"), ["0"]);
        }
    }
    for kind in ["parquet", "csv"] {
        let mut desk = Desk::new();
        desk.rows(&format!("COPY INTO '$DIR/a.{kind}' FROM (SELECT 7e0 AS n, 0.1e0 + 0.2e0 AS price)"));
        desk.rows(&format!("CREATE TABLE t (n INT, price DECIMAL(5, 2));\nCOPY INTO t FROM '$DIR/a.{kind}'"));
        assert_eq!(desk.rows("SELECT * FROM t"), ["7 0.30"]);
    }
}

#[test]
fn the_columns_after_an_empty_parquet_group_keep_their_values() {
    let schema =
        "message m { required int64 a; optional group nothing {} required int64 b; required int64 c; }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for value in 1..=3 {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(&[value], None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    let mut desk = Desk::new();
    desk.write("a.parquet", writer.into_inner().unwrap());
    assert_eq!(desk.rows("SELECT a, b, c FROM read_parquet('$DIR/a.parquet') WHERE c = 3"), ["1 2 3"]);
}
