//! The README's tour, through the real binary.

#[test]
fn the_tour_loads_prunes_and_travels_in_time() {
    let lake = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_lakebed"));
    let output = command
        .arg("sql")
        .arg(lake.path())
        .args(["--format", "csv", "-f", "../docs/tour.sql"])
        .output()
        .unwrap();
    let rows = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(rows.contains("files_read=1, files_pruned=15 (by_partition=12, by_bucket=3"), "{rows}");
    assert!(rows.ends_with("before,1000000\nnow,1000001\n"), "{rows}");
}
