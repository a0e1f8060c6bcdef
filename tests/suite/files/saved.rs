//! Files as people save them give the table of the clean file, or say why not.

use std::io::Write;

use super::Desk;

const NAMES: [&str; 6] = ["order_id", "name", "zip", "price", "day", "ok"];
const COLUMNS: &str = "order_id BIGINT, name STRING, zip STRING, price DOUBLE, day DATE, ok BOOLEAN";
const TEXTS: [&str; 8] =
    ["José Müller", "Smith, Ann", "a;b", "say \"hi\"", "two\nlines", "tab\there", "€ 5|6", "NULL"];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Clone, Copy)]
struct Row {
    id: u64,
    name: Option<&'static str>,
    zip: u32,
    cents: Option<u32>,
    date: [usize; 3],
}

fn random_rows(random: &mut fastrand::Rng) -> Vec<Row> {
    let row = |_| Row {
        id: random.u64(..1 << 62),
        name: TEXTS.get(random.usize(..9)).copied(),
        zip: random.u32(..100_000),
        cents: Some(random.u32(..500_000_000)).filter(|_| random.u8(..5) > 0),
        date: [random.usize(1900..2100), random.usize(1..=12), random.usize(1..=28)],
    };
    let mut rows: Vec<Row> = (0..12).map(row).collect();
    rows.push(Row { name: Some(TEXTS[0]), zip: 501, cents: Some(123_450), date: [2024, 1, 31], ..rows[0] });
    rows
}

fn expected(row: &Row) -> String {
    let ([year, month, day], price) =
        (row.date, row.cents.map(|cents| format!("{:?}", f64::from(cents) / 100.0)));
    let (name, price) = (row.name.unwrap_or("NULL"), price.as_deref().unwrap_or("NULL"));
    format!(
        "{} {name} {:05} {price} {year}-{month:02}-{day:02} {}",
        row.id,
        row.zip,
        row.id.is_multiple_of(2)
    )
}

fn date_text([year, month, day]: [usize; 3], style: usize) -> String {
    match style {
        0 => format!("{day:02}/{month:02}/{year}"),
        1 => format!("{month}/{day}/{year}"),
        2 => format!("{day}.{month}.{year}"),
        3 => format!("{year}/{month:02}/{day:02}"),
        4 => format!("{day}-{}-{year}", MONTHS[month - 1]),
        5 => format!("{} {day}, {year}", MONTHS[month - 1]),
        _ => format!("{year}-{month:02}-{day:02}"),
    }
}

fn price_text(cents: u32, [between, mark]: [&str; 2]) -> String {
    let digits = (cents / 100).to_string();
    let groups: Vec<&str> =
        digits.as_bytes().rchunks(3).rev().map(|group| std::str::from_utf8(group).unwrap()).collect();
    format!("{}{mark}{:02}", groups.join(between), cents % 100)
}

fn csv(rows: &[Row], random: &mut fastrand::Rng) -> String {
    let separator = random.choice([",", ";", "\t", "|"]).unwrap();
    let (dates, quotes_all, has_tail) = (random.usize(..8), random.u8(..4) == 0, random.u8(..5) == 0);
    let marks = random.choice([["", "."], ["", ","], [",", "."], [".", ","], ["\u{a0}", ","]]).unwrap();
    let line = |fields: Vec<Option<String>>| {
        let field = |field: Option<String>| match field {
            Some(text) if quotes_all || text.contains(['"', '\n']) || text.contains(separator) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            field => field.unwrap_or_default(),
        };
        fields.into_iter().map(field).collect::<Vec<_>>().join(separator)
            + if has_tail { separator } else { "" }
    };
    let titles = [
        &[][..],
        &["Sales report, first quarter", ""],
        &["Orders of 2024"],
        &["# exported today", "# by hand"],
        &[""],
    ];
    let mut lines: Vec<String> =
        random.choice(titles).unwrap().iter().map(|title| (*title).to_owned()).collect();
    lines
        .iter_mut()
        .filter(|_| random.bool() && separator != ",")
        .for_each(|title| *title += &separator.repeat(5));
    let spellings: [fn(&str) -> String; 4] =
        [str::to_owned, str::to_uppercase, |name| name.replace('_', " "), |name| format!("{name} ")];
    lines.push(line(NAMES.map(random.choice(spellings).unwrap()).map(Some).into()));
    for row in rows {
        let truth = random.choice([["true", "false"], ["TRUE", "FALSE"]]).unwrap()[row.id as usize % 2];
        lines.push(line(vec![
            Some(row.id.to_string()),
            row.name.map(str::to_owned),
            Some(format!("{:05}", row.zip)),
            row.cents.map(|cents| price_text(cents, marks)),
            Some(date_text(row.date, dates)),
            Some(truth.to_owned()),
        ]));
        lines.extend([String::new(), "  ".to_owned(), separator.repeat(5)].get(random.usize(..20)).cloned());
    }
    let end = random.choice(["\n", "\r\n", "\r"]).unwrap();
    lines.join(end) + &end.repeat(random.usize(..3))
}

fn json(rows: &[Row], random: &mut fastrand::Rng) -> String {
    let (dates, end) = (random.usize(..8), random.choice(["\n", "\r\n"]).unwrap());
    let (layout, is_upper) = (random.usize(..4), random.bool());
    let object = |row: &Row| {
        let values = [
            row.id.to_string(),
            row.name.map_or("null".to_owned(), |name| format!("{name:?}")),
            format!("\"{:05}\"", row.zip),
            row.cents.map_or("null".to_owned(), |cents| price_text(cents, ["", "."])),
            format!("{:?}", date_text(row.date, dates)),
            row.id.is_multiple_of(2).to_string(),
        ];
        let members = NAMES.iter().zip(values).map(|(name, value)| {
            format!("\"{}\": {value}", if is_upper { name.to_uppercase() } else { (*name).to_owned() })
        });
        let gap = if layout % 2 == 1 { format!("{end}  ") } else { String::new() };
        format!("{{{gap}{}{gap}}}", members.collect::<Vec<_>>().join(&format!(",{gap}")))
    };
    let objects: Vec<String> = rows.iter().map(object).collect();
    if layout < 2 {
        objects.join(&end.repeat(random.usize(1..3)))
    } else {
        format!("[{}]{end}", objects.join(","))
    }
}

fn encoded(text: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    let bytes: Vec<u8> = match random.u8(..7) {
        0 => marked.into(),
        1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        3 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        4 => text.chars().map(|character| if character == '€' { 0x80 } else { character as u8 }).collect(),
        _ => text.into(),
    };
    match random.u8(..4) {
        0 => bytes.chunks(100).flat_map(gzip).collect(),
        1 => zstd::encode_all(&bytes[..], 1).unwrap(),
        _ => bytes,
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn any_way_of_saving_a_table_gives_that_table() {
    let mut desk = Desk::new();
    for seed in 0..400 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let rows = random_rows(random);
        let (format, text) =
            if seed % 4 == 0 { ("json", json(&rows, random)) } else { ("csv", csv(&rows, random)) };
        desk.write("f", encoded(&text, random));
        let load = format!(
            "CREATE OR REPLACE TABLE t ({COLUMNS});\nCOPY INTO t FROM '$DIR/f' USING {format};\nSELECT * FROM t"
        );
        for script in [format!("SELECT * FROM read_{format}('$DIR/f')"), load] {
            let found = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| desk.rows(&script)));
            assert_eq!(
                found.ok(),
                Some(rows.iter().map(expected).collect()),
                "seed {seed}: {script}\n{text}"
            );
        }
    }
}

#[test]
fn records_are_whole_and_in_order_wherever_chunks_end() {
    let (mut desk, rows) = (Desk::new(), 60_000);
    let text = |id: usize| format!("é\"{id}\r\n,{}", "x".repeat(id % 23));
    let csv: String =
        (0..rows).map(|id| format!("{id},\"{}\",5\"\r\n", text(id).replace('"', "\"\""))).collect();
    let objects: Vec<String> =
        (0..rows).map(|id| format!("{{\"id\":{id},\n\"s\":{:?}}}", text(id))).collect();
    desk.write("a.csv", format!("id,s,inches\r\n{csv}"));
    desk.write("a.json", format!("[{}]", objects.join(",")));
    for format in ["csv", "json"] {
        let found = desk.rows(&format!("SELECT id, s FROM read_{format}('$DIR/a.{format}')"));
        assert!(found == Vec::from_iter((0..rows).map(|id| format!("{id} {}", text(id)))), "{format}");
    }
    desk.write("a.csv", format!("id,s,inches\r\n{csv}x,y,z"));
    desk.rows("CREATE TABLE t (id INT, s STRING, inches STRING)");
    desk.assert_refused("COPY INTO t FROM '$DIR/a.csv'", &["a.csv, line 120002: column id", "'x'"]);
}

#[test]
fn inferred_types_change_no_value() {
    let mut desk = Desk::new();
    for (values, data_type, shown) in [
        ("007 12", "STRING", "007 12"),
        ("+4930123456 12", "STRING", "+4930123456 12"),
        ("9007199254740993 1", "BIGINT", "9007199254740993 1"),
        ("123456789012345678901234 1", "DECIMAL(38,0)", "123456789012345678901234 1"),
        ("9007199254740993 0.5", "DECIMAL(38,1)", "9007199254740993.0 0.5"),
        ("0.30000000000000004 1e3 NaN", "DOUBLE", "0.30000000000000004 1000.0 NaN"),
        ("12E3 1234", "STRING", "12E3 1234"),
        ("1e999 1", "STRING", "1e999 1"),
        ("192.168.100.200 192.168.100.201", "STRING", "192.168.100.200 192.168.100.201"),
        ("1.2.10 1.3.11", "STRING", "1.2.10 1.3.11"),
        ("Nan inf", "STRING", "Nan inf"),
        ("2024-02-30 2024-01-01", "STRING", "2024-02-30 2024-01-01"),
        ("2024-01-01 2024-01-01T10:00", "TIMESTAMP", "2024-01-01 00:00:00 2024-01-01 10:00:00"),
        ("2024-01-01T10:00:00+02:00", "TIMESTAMPTZ", "2024-01-01 08:00:00+00:00"),
        ("2024-01-01T10:00:00.123456789", "TIMESTAMP_NS", "2024-01-01 10:00:00.123456789"),
        ("2024-01-01T10:00:00Z 2024-01-01T10:00:00", "STRING", "2024-01-01T10:00:00Z 2024-01-01T10:00:00"),
    ] {
        desk.write(
            "f.csv",
            values.split(' ').fold("k,v\n".to_owned(), |text, value| format!("{text}1,{value}\n")),
        );
        assert_eq!(
            desk.rows("SELECT DISTINCT typeof(v) FROM read_csv('$DIR/f.csv')"),
            [data_type],
            "{values}"
        );
        assert_eq!(desk.rows("SELECT v FROM read_csv('$DIR/f.csv')").join(" "), shown);
    }
}

#[test]
fn titles_headers_and_margins_cost_no_row() {
    let mut desk = Desk::new();
    for (text, rows) in [
        ("1,a\n2,b\n", "1 a|2 b"),
        ("1,5;2,5\n3,5;4,5\n", "1.5 2.5|3.5 4.5"),
        ("price\n1,5\n2,5\n", "1.5|2.5"),
        ("full name\nSmith, John\nDoe, Jane\n", "Smith, John|Doe, Jane"),
        ("sep=;\na;b\n1;x,y\n", "1 x,y"),
        ("Exported:,2024-01-01\nBy:,ann\n\nid,n\n1,2\n", "1 2"),
        (",,\n,id,n\n,1,2\n", "1 2"),
        (",a\n0,x\n1,y\n", "0 x|1 y"),
        ("id, name\n1, \"a, b\"\n2, c\n", "1 a, b|2 c"),
        ("id\tsaid\n1\t\"Hi\" she said\n", "1 \"Hi\" she said"),
        ("id,said\n1,\"a \\\"b\\\" c\"\n", "1 a \"b\" c"),
        ("country,2023,2024\nde,1,2\nfr,3,4\n", "de 1 2|fr 3 4"),
        ("1|a|\n2|b|\n", "1 a|2 b"),
        (",score\nAnn,NA\nBob,3\nCy,4\n", "Ann NULL|Bob 3|Cy 4"),
        (
            "Name,Phone,,\nAnn,1,,\nBob,n/a,call,back\nCy,2,,\n",
            "Ann 1 NULL NULL|Bob NULL call back|Cy 2 NULL NULL",
        ),
        ("Name:,Age:\nAnn,unknown\nBob,3\nCy,4\n", "Ann unknown|Bob 3|Cy 4"),
        ("product name\nRed shirt\nBlue shirt\nShirt;XL\n", "Red shirt|Blue shirt|Shirt;XL"),
        ("Name;Preis, EUR\nApfel;1,5\nBirne;2,5\n", "Apfel 1.5|Birne 2.5"),
        ("Last, First\tCity\nLee, Ann\tRome\n", "Lee, Ann Rome"),
        ("Sales report\nGenerated,2024-01-31\n\nname,amt\nAnn,1\n", "Ann 1"),
        ("Sales report\n\n,amt\nAnn,3\nBob,4\n", "Ann 3|Bob 4"),
        ("Sales\nname,city\nAnn,Rome\nBob,Oslo\n", "Ann Rome|Bob Oslo"),
        (",Sales report,,\n,name,city,zip\n,Ann,Rome,x\n,Bob,Oslo,y\n", "Ann Rome x|Bob Oslo y"),
        ("Sales report,,\n2024-01-31,,\n,,\nid,name,amt\n1,a,2\n", "1 a 2"),
        ("Sales report,,,,\nid,name,,,\n1,Ann,,,\n", "1 Ann"),
        ("Report 2024\n\nid,name,,,,\n1,Ann,,,,\n", "1 Ann"),
        ("Report 2024\n\nid\n1\n2\n\x1a", "1|2"),
        ("a,b,c\nx,,\np,q,r\n", "x NULL NULL|p q r"),
        ("a,b\n\\N,\"\\N\"\n\"\",x\n", "NULL \\N|(empty) x"),
    ] {
        desk.write("f.csv", text);
        assert_eq!(desk.rows("SELECT * FROM read_csv('$DIR/f.csv')").join("|"), rows, "{text}");
    }
}

#[test]
fn copy_takes_no_row_for_a_title() {
    let mut desk = Desk::new();
    for (columns, text, options, rows) in [
        ("tag STRING", "tag\nred\ntag\nx;y\n", "trim", "red|tag|x;y"),
        ("tag STRING", "Ann Lee\nBob Ray\nCy;Do\nEd\n", "trim", "Ann Lee|Bob Ray|Cy;Do|Ed"),
        (
            "name STRING, city STRING",
            "Ann Lee\nBob,Oslo\nCy,Rome\n",
            "null_padding",
            "Ann Lee NULL|Bob Oslo|Cy Rome",
        ),
        ("name STRING, price DOUBLE", "Apfel;1,5\nBirne;2,5\n", "trim", "Apfel 1.5|Birne 2.5"),
        ("id INT, name STRING", "Report,Q1\n\nid,name\n1,a\n", "trim", "1 a"),
    ] {
        desk.write("f.csv", text);
        let load = format!(
            "CREATE OR REPLACE TABLE t ({columns});\nCOPY INTO t FROM '$DIR/f.csv' OPTIONS ({options});\nSELECT * FROM t"
        );
        assert_eq!(desk.rows(&load).join("|"), rows, "{text}");
    }
    desk.write("f.csv", "Ann Lee\n1,a\n2,b\n");
    desk.assert_refused("COPY INTO t FROM '$DIR/f.csv'", &["line 1: it has 1 fields"]);
    desk.write("f.csv", "1,\"a\n2,b\n3,\"c\"\n4,d\n");
    assert!(
        desk.message("COPY INTO t FROM '$DIR/f.csv' ON_ERROR = CONTINUE").contains("the next 2 lines too")
    );
}

#[test]
fn an_ambiguous_value_names_the_option_that_settles_it() {
    let mut desk = Desk::new();
    for (text, cause, option, value) in [
        ("k,v\n1,01/02/2024", "date_format", "date_format => 'DMY'", "2024-02-01"),
        ("k,v\n1,01/02/2024", "day or the month", "dateformat => '%m/%d/%Y'", "2024-01-02"),
        ("k,v\n1,\"1,234\"", "decimal_separator", "decimal_separator => '.'", "1234"),
        ("k;v\n1;1.234", "decimal_separator", "decimal_separator => ','", "1234"),
    ] {
        desk.write("f.csv", text);
        desk.assert_refused("SELECT v FROM read_csv('$DIR/f.csv')", &["f.csv, line 2: column v", cause]);
        assert_eq!(desk.rows(&format!("SELECT v FROM read_csv('$DIR/f.csv', {option})")), [value]);
    }
    desk.write("f.csv", "v\n01/02/2024\n");
    desk.rows("CREATE TABLE t (v DATE)");
    let message = desk.message("COPY INTO t FROM '$DIR/f.csv' ON_ERROR = CONTINUE");
    assert!(message.contains("1 file skipped") && message.contains("date_format"), "{message}");
}

#[test]
fn a_value_past_the_sample_settles_a_doubt_or_is_reported() {
    let mut desk = Desk::new();
    let row = format!("1,01/02/2024,{}\n", "x".repeat(1000));
    let late = [b"n,day,s\n", row.repeat(9000).as_bytes(), b"007,13/02/2024,caf\xe9\n"].concat();
    desk.write("f.csv", late);
    assert_eq!(desk.rows("SELECT min(day), min(s) FROM read_csv('$DIR/f.csv')"), ["2024-02-01 café"]);
    desk.assert_refused("SELECT sum(n) FROM read_csv('$DIR/f.csv')", &["line 9002", "'007'", "sample_size"]);
    assert_eq!(desk.rows("SELECT min(n) FROM read_csv('$DIR/f.csv', sample_size => -1)"), ["007"]);
    let object = format!("{{\"s\": \"{}\"}}\n", "x".repeat(1000));
    desk.write("f.json", object.repeat(9000) + "{\"new\": 1}");
    desk.assert_refused("SELECT * FROM read_json('$DIR/f.json')", &["line 9001", "no column new"]);
}

#[test]
fn json_keeps_its_keys_its_numbers_and_its_nesting() {
    let mut desk = Desk::new();
    desk.write("f.json", "{\"t1.5\": 1}\n{\"t15\": 2}");
    assert_eq!(desk.rows("SELECT * FROM read_json('$DIR/f.json')"), ["1 NULL", "NULL 2"]);
    desk.write(
        "f.json",
        r#"{"id": 12345678901234567890123, "o": {"a": [1, 2]}, "e": 1, "E": 2, "x": NaN, "m": 1}
        {"id": 1, "o": {"b": "007"}, "x": 0.1, "m": {"k": "NaN"}}"#,
    );
    assert_eq!(
        desk.rows("SELECT id, o.a, o.b, E, x, m FROM read_json('$DIR/f.json')"),
        ["12345678901234567890123 [1, 2] NULL 2 NaN 1", "1 NULL 007 NULL 0.1 {\"k\": \"NaN\"}"]
    );
}

#[test]
fn a_damaged_or_boundless_file_is_refused() {
    let mut desk = Desk::new();
    let packed = gzip("a,b\n1,2\n".repeat(1000).as_bytes());
    for (format, bytes, cause) in [
        ("csv", &packed[..packed.len() - 9], "truncated"),
        ("csv", b"a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed"),
        ("csv", b"a,b\n1,2\n3\n4,5\n", "line 3: it has 1 fields, not 2"),
        ("csv", b"a,b\n1,2\n3,4,5\n6,7\n", "line 3: it has 3 fields, not 2"),
        ("csv", b"a,b\n1,\xc3\xa9\xc3\xa9\n2,\xff\n", "line 3: it has bytes that are no text"),
        ("csv", b"first name,last name\nAnn,Lee,x\nBob,Ray,3\nCy,Do,4\n", "line 2: it has 3 fields"),
        ("csv", b"PK\x03\x04", "Excel"),
        ("csv", b"", "empty"),
        ("csv", ["a,b\n1,\"", &"x".repeat(70 << 20)].concat().as_bytes(), "limit of 64 MB"),
        ("csv", "a,".repeat(30_000).as_bytes(), "limit of 20000 columns"),
        ("json", b"[{\"a\": 1},\n{\"a\": 2}", "ends within its array"),
        ("json", b"{\"a\": 1}\n{\"a\": \n{\"a\": 3}\n", "line 2"),
        ("json", ["{\"a\":", &"[".repeat(100_000)].concat().as_bytes(), "limit of 500"),
    ] {
        desk.write("f", bytes);
        desk.assert_refused(&format!("SELECT * FROM read_{format}('$DIR/f')"), &[cause]);
    }
}
