//! The TPC-H queries: the standard's templates, from the `tpchgen` crate, with the standard's
//! validation parameters.

/// The parameters of each query, separated by `|`, and the rows that it is limited to.
const PARAMETERS: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|FRACTION", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

/// Query `number`, from 1 to 22, as one statement for the scale factor `scale`.
pub fn tpch_query(number: usize, scale: f64) -> Option<String> {
    let (parameters, limit) = PARAMETERS.get(number.checked_sub(1)?)?;
    let parameters = parameters.replace("FRACTION", &format!("{:.10}", 0.0001 / scale));
    let mut text =
        tpchgen::q_and_a::queries::query(number as i32)?.replace("day (3)", "day").replace(":s", "0");
    // From the last on, as `:1` starts `:10`.
    for (position, value) in parameters.split('|').enumerate().collect::<Vec<_>>().into_iter().rev() {
        text = text.replace(&format!(":{}", position + 1), value);
    }
    let statements: Vec<&str> = text.split(';').map(str::trim).collect();
    // Query 15 in the standard's variant with a common table expression.
    let query = match statements[0].strip_prefix("create view").and_then(|view| view.split_once(") as")) {
        Some((name, view)) => format!("with{name}) as ({view})\n{}", statements[1]),
        None => statements[0].to_owned(),
    };
    Some(limit.iter().fold(query, |query, rows| format!("{query}\nlimit {rows}")))
}
