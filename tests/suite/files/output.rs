//! Files that we write replace nothing unasked, and run nothing in a spreadsheet.

use super::Desk;

fn text_of(desk: &Desk, name: &str) -> String {
    std::fs::read_to_string(desk.path(name)).unwrap()
}

#[test]
fn a_file_is_replaced_only_with_overwrite() {
    let mut desk = Desk::new();
    desk.write("source/a.csv", "x\n2\n");
    desk.rows("CREATE EXTERNAL VOLUME v LOCATION '$DIR/volume';\nPUT '$DIR/source/a.csv' TO USER VOLUME");
    for (statement, name) in [
        ("COPY INTO '$DIR/a.csv' FROM (SELECT 2 AS x)", "a.csv"),
        ("COPY INTO '$DIR/parts' FROM (SELECT 2 AS x) FILE_FORMAT = (TYPE = CSV)", "parts/part-00001.csv"),
        ("COPY INTO VOLUME v FILE 'b.csv' FROM (SELECT 2 AS x)", "volume/b.csv"),
        ("GET USER VOLUME TO '$DIR/got'", "got/a.csv"),
        ("PUT '$DIR/source/a.csv' TO VOLUME v", "volume/a.csv"),
    ] {
        desk.write(name, "precious");
        desk.assert_refused(statement, &["OVERWRITE"]);
        desk.assert_refused(&format!("{statement} OVERWRITE = FALSE"), &["OVERWRITE"]);
        assert_eq!(text_of(&desk, name), "precious", "{statement}");
        desk.rows(&format!("{statement} OVERWRITE = TRUE"));
        assert_eq!(text_of(&desk, name), "x\n2\n", "{statement}");
    }
}

#[test]
fn formulas_are_escaped_in_values_and_names() {
    let mut desk = Desk::new();
    let query = "SELECT '=1+1' AS `=A1`, '@SUM(A1)' AS b, '-5' AS c, -5 AS d, '+49 30 123' AS e, '@ann' AS f";
    desk.rows(&format!("COPY INTO '$DIR/safe.csv' FROM ({query})"));
    assert_eq!(text_of(&desk, "safe.csv"), "'=A1,b,c,d,e,f\n'=1+1,'@SUM(A1),-5,-5,+49 30 123,@ann\n");
    desk.rows(&format!(
        "COPY INTO '$DIR/bare.csv' FROM ({query}) FILE_FORMAT = (TYPE = CSV escape_formulas = false)"
    ));
    assert_eq!(text_of(&desk, "bare.csv"), text_of(&desk, "safe.csv").replace('\'', ""));
}

#[test]
fn any_text_comes_back_from_csv_as_it_was() {
    let pieces = ["=", "+", "-", "@", "''", "1", "A1", "SUM(", " ", "\t", ",", "\"", "NA"];
    let random = &mut fastrand::Rng::with_seed(1);
    let values: Vec<String> = (0..2000)
        .map(|id| {
            let text: String = (0..random.usize(1..6)).filter_map(|_| random.choice(pieces)).collect();
            format!("({id}, '{text}')")
        })
        .collect();
    let mut desk = Desk::new();
    desk.rows(&format!(
        "CREATE TABLE t (id INT, s STRING);\nINSERT INTO t VALUES {};\nCOPY INTO '$DIR/t.csv' FROM TABLE t;
CREATE TABLE back (id INT, s STRING);\nCOPY INTO back FROM '$DIR/t.csv'",
        values.join(", ")
    ));
    let expected = desk.rows("SELECT * FROM t ORDER BY id");
    assert_eq!(desk.rows("SELECT * FROM back ORDER BY id"), expected);
    assert_eq!(desk.rows("SELECT * FROM read_csv('$DIR/t.csv') ORDER BY id"), expected);
}

#[test]
fn parts_are_replaced_whatever_their_compression() {
    let mut desk = Desk::new();
    desk.rows("COPY INTO '$DIR/out' FROM (SELECT 1 AS x) FILE_FORMAT = (TYPE = CSV)");
    let again = "COPY INTO '$DIR/out' FROM (SELECT 2 AS x) FILE_FORMAT = (TYPE = CSV compression = gzip)";
    desk.assert_refused(again, &["OVERWRITE"]);
    desk.rows(&format!("{again} OVERWRITE = TRUE"));
    assert_eq!(desk.rows("SELECT x FROM read_csv('$DIR/out')"), ["2"]);
}

#[test]
fn put_keeps_a_file_of_the_lake_if_overwrite_is_false() {
    let mut desk = Desk::new();
    desk.write("a.csv", "x\n1\n");
    desk.rows("CREATE VOLUME v;\nPUT '$DIR/a.csv' TO VOLUME v OVERWRITE = FALSE");
    desk.write("a.csv", "x\n2\n");
    desk.assert_refused("PUT '$DIR/a.csv' TO VOLUME v OVERWRITE = FALSE", &["OVERWRITE"]);
    assert_eq!(desk.rows("SELECT x FROM VOLUME v USING CSV"), ["1"]);
}
