//! `tpch-query NUMBER SCALE` prints a TPC-H query, for the harness.

fn main() -> Result<(), &'static str> {
    let mut arguments = std::env::args().skip(1);
    let mut query =
        || lakebed_benches::tpch_query(arguments.next()?.parse().ok()?, arguments.next()?.parse().ok()?);
    println!("{}", query().ok_or("usage: tpch-query NUMBER SCALE")?);
    Ok(())
}
