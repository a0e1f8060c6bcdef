//! The input is a file whose encoding, dialect, header and types are detected. It is JSON if it looks so.

use std::sync::LazyLock;

use lakebed_sql::fuzzing;

use crate::RESOURCES;

/// Files as people save them.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let texts = [
        "id,name,born\n1,\"Ada, \"\"A\"\"\",1815-12-10\n007,,2024-02-29 10:30:00.5+02:00\n",
        "\u{feff}Report 2024\r\n\r\nTag;Preis;Ok\r\n31.01.2024;1.234,50;true\r\n01.02.2024;-3,1e2;FALSE\r\n",
        "sep=|\n1|'a\\'b'|12:00|NaN|\n2|\"x\ny\"|1:05 PM|99999999999999999999|\n",
        "a\tb\r1/13/24\t$1,000\r3 Jan 2024\t5%\r",
        "{\"a\": 1, \"b\": {\"c\": [1.5, null]}}\n{\"a\": \"2024-01-01\", \"d\": NaN}\n",
        "[{\"a\": true}, {\"A\": [[]]}]",
    ];
    let wide = "\u{feff}é\tb\n1\t2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.iter().map(|text| text.as_bytes().to_vec()).chain([wide, b"caf\xe9,b\n\x80,2\n".to_vec()]).collect()
});

/// The target.
pub fn run(input: &[u8]) {
    let name = if matches!(input.first(), Some(b'{' | b'[')) { "input.json" } else { "input.csv" };
    let _ = fuzzing::read_text(&RESOURCES, name, input);
}
