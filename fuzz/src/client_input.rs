//! The input is what a client of the server sends. Its first byte says as what: rows of COPY, a value, a statement
//! of PostgreSQL's, or a request in JSON. The second picks the options or the type.

use std::sync::LazyLock;

use lakebed_catalog::postgres::PgType;
use lakebed_server::fuzzing;
use lakebed_syntax::postgres::{CopyOptions, command, translate};

/// A few of each kind.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let binary_array = b"\0\0\0\x01\0\0\0\0\0\0\0\x14\0\0\0\x01\0\0\0\x01\0\0\0\x08\0\0\0\0\0\0\0\x07";
    let samples: [(u8, &[u8]); 13] = [
        (0, b"a\\tb\t\\N\t\\101\\x41\r\n\\.\n"),
        (0, b"h,i\n\"a\"\"b\",,\"line\nbreak\"\n"),
        (0, b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\x01a\xff\xff\xff\xff\xff\xff"),
        (1, b"{1,\"a\\\"b\",NULL}"),
        (1, b"0044-03-15 12:00:00.5+01 BC"),
        (1, b"-3 days 04:05:06"),
        (2, b"\0\x02\0\0\x40\0\0\x02\0\x01\x13\x88"),
        (2, b"\0\0\0\0\0\0\0\x07"),
        (2, binary_array),
        (3, b"SELECT $a$x$a$, '\\x00'::bytea, a::float OPERATOR(pg_catalog.~) b COLLATE pg_catalog.default"),
        (3, b"COPY t (a, b) FROM STDIN WITH (FORMAT csv, HEADER, DELIMITER ';')"),
        (3, b"DECLARE c BINARY CURSOR WITH HOLD FOR SELECT 1; SET LOCAL TIME ZONE 'UTC'; FETCH FORWARD 2 FROM c"),
        (4, br#"{"sql": "SELECT :a, :b", "parameters": {"a": [1e3, null, 0.5], "b": "x"}}"#),
    ];
    samples
        .into_iter()
        .flat_map(|(kind, bytes)| (0..64).map(move |choice| [&[kind, choice], bytes].concat()))
        .collect()
});

fn copy_options(choice: u8) -> CopyOptions {
    let all = [
        ("format", ["text", "csv", "binary"][usize::from(choice % 3)]),
        ("header", "true"),
        ("escape", "\\"),
        ("null", "x"),
    ];
    let stated = all.iter().enumerate().filter(|(bit, _)| *bit == 0 || choice >> (bit + 1) & 1 == 1);
    let stated = Vec::from_iter(stated.map(|(_, (name, value))| ((*name).to_owned(), (*value).to_owned())));
    CopyOptions::new(&stated).or_else(|_| CopyOptions::new(&stated[..1])).expect("a format alone is valid")
}

/// The target.
pub fn run(input: &[u8]) {
    let [kind, choice, bytes @ ..] = input else { return };
    match kind % 5 {
        // How the bytes are divided into messages must not matter.
        0 => assert_eq!(
            fuzzing::copy_rows(bytes, copy_options(*choice), usize::MAX).ok(),
            fuzzing::copy_rows(bytes, copy_options(*choice), 1 + usize::from(choice >> 5)).ok(),
        ),
        kind @ (1 | 2) => {
            let pg_type = PgType::all().nth(usize::from(*choice) % PgType::all().count()).expect("a type");
            drop(fuzzing::parameter(bytes, pg_type, kind == 2));
        }
        3 => lakebed_syntax::Script::split(&translate(&String::from_utf8_lossy(bytes)))
            .iter()
            .for_each(|text| drop(command(text))),
        _ => drop(fuzzing::json_request(bytes)),
    }
}
